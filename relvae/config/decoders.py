"""The built-in relation decoders, each with its own options. An option has no effect on any other decoder."""

from pydantic import Field

from relvae.parsing.fields import Number, Strict, Whole


class _Steepness(Strict):
    steepness: Number = Field(
        default=0.0,
        ge=0,
        le=100,
        description="Fix DC's η0, or the output weights of NTN+, at this. 0 learns them. "
        "At 1, DC's Eq keeps to one unit.",
    )


class DcOptions(_Steepness):
    """The options of `dc`."""

    squared_distance: bool = Field(
        default=False, description="Square DC's distance, which narrows Eq's threshold where `steepness` is fixed"
    )


class SharedDcOptions(DcOptions):
    """The options of `dc-shared`."""

    mask_sparsity: Number = Field(default=0.3, ge=0, description="The weight of the mask's entropy, for `dc-shared`")


class NtnOptions(_Steepness):
    """The options of `ntn`."""

    ntn_slices: Whole = Field(default=1, ge=1, le=64, description="k of NTN+")


class DecoderOptions(SharedDcOptions, NtnOptions):
    """The options of all decoders."""


DECODERS: dict[str, type[Strict]] = {
    "dc": DcOptions,
    "ntn": NtnOptions,
    "dc-shared": SharedDcOptions,
    "distance": Strict,
}
