"""Which files are images, and which kinds of image are not read."""

import functools
import os
from contextlib import suppress

from PIL import Image

# Pillow only recognises these, or hands them to another program.
NOT_RASTER = ("EPS", "WMF", "BUFR", "GRIB", "HDF5", "MPEG", "IPTC")
HEIC = (".heic", ".heif", ".hif")
UNREAD = {
    "HEIC": HEIC,
    "DICOM": (".dcm", ".dicom", ".ima"),
    "NIfTI": (".nii", ".nii.gz"),
    "NRRD": (".nrrd",),
    "MetaImage": (".mha", ".mhd"),
    "camera RAW": (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".raw", ".rw2"),
    "a microscope's own format": (".czi", ".lif", ".lsm", ".mrc", ".nd2", ".ndpi", ".oib", ".svs", ".vsi"),
    "JPEG XL": (".jxl",),
    "OpenEXR": (".exr",),
}
UNREAD_SUFFIXES = tuple(suffix for suffixes in UNREAD.values() for suffix in suffixes)


@functools.cache
def pillow_formats() -> list[str]:
    """The formats that Pillow may try, in turn."""
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return sorted((name for name in Image.OPEN if name not in NOT_RASTER), key=lambda name: name not in ("PNG", "JPEG"))


@functools.cache
def _suffixes() -> set[str]:
    formats = (*pillow_formats(), "MPO")
    return {suffix for suffix, name in Image.registered_extensions().items() if name in formats}


def has_image_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _suffixes()


def is_image(path: str) -> bool:
    """Whether it is an image that is read: by its ending or, if it has none, by its content."""
    if os.path.splitext(path)[1]:
        return has_image_suffix(path)
    with suppress(Exception), Image.open(path, formats=pillow_formats()):
        return True
    return False


def why_unread(path: str) -> str | None:
    """For an image of a kind that is not read, a sentence that names the kind and the fix."""
    kind = next((kind for kind, suffixes in UNREAD.items() if path.lower().endswith(suffixes)), None)
    if kind is None and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            kind = "DICOM" if file.read(132)[128:] == b"DICM" else None
    if kind is None or has_image_suffix(path):
        return None
    if kind == "HEIC":
        return f"{path} is HEIC, which needs a plugin. Run: pip install pillow-heif"
    return f"{path} is {kind}, which relvae does not read. Convert such files to PNG or TIFF"
