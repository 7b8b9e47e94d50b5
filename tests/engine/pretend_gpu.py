"""A pytest plugin that gives the process a pretend CUDA device, whose tensors hold real values on the CPU.

As a GPU does, it refuses an operation that mixes devices, a generator of the CPU, and a wait for the device while a
CUDA graph is captured. It also refuses to touch what another stream has written, unless this one has waited for that.
Outside torch's deterministic mode, sums by index take their terms in a random order.
It has no TF32, bf16 or compiler, and says nothing of a GPU's kernels, rounding or speed.
"""

import os
from contextlib import contextmanager, nullcontext

import torch
from torch.fx.experimental import proxy_tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
# Autograd asks CUDA's driver for streams, so beneath Python the tensors are on a backend of their own.
BACKEND = "pretend"
WAITING = {aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default, aten.bincount.default}
INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}
settings = {"sync": "default"}
pinned = set()
capturing = []


class Stream:
    def __init__(self):
        self.seen = {self: 0}  # For each stream, how many of its operations are known to be done.

    def wait_stream(self, other):
        for stream, count in other.seen.items():
            self.seen[stream] = max(count, self.seen.get(stream, 0))

    def read(self, values):
        writer, count = getattr(values.untyped_storage(), "written", (self, 0))
        assert count <= self.seen.get(writer, 0), "a race: this stream has not waited for the one that wrote a tensor"

    def write(self, values):
        self.seen[self] += 1
        values.untyped_storage().written = self, self.seen[self]


streams = [Stream()]


@contextmanager
def on_stream(stream):
    streams.append(stream)
    try:
        yield
    finally:
        streams.pop()


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = torch.device("cuda", 0)
    is_cuda = True

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=f"{BACKEND}:0", **layout)
        tensor.held = values
        return tensor

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        self.held = other.held

    def __repr__(self):
        return f"OnGpu({self.held})"

    def __deepcopy__(self, memo):
        copy = OnGpu(self.held.clone())
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def numpy(self, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        check(operation, args, kwargs)
        stays = (kwargs.get("device") or cls.device).type != "cpu"
        if kwargs.get("device"):
            kwargs["device"] = torch.device("cpu")
        given = {id(held(leaf)): leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)}
        args, kwargs = tree_map(held, (args, kwargs))
        if operation is aten._to_copy.default and not stays:
            wait(operation)
        result = launch(operation, args, kwargs)
        if capturing:
            capturing[-1].operations.append((operation, args, kwargs, result))

        def back(values):
            own = given.get(id(values))
            if own is None:
                return OnGpu(values) if stays else values
            if isinstance(own, OnGpu) and (own.shape, own.stride()) != (values.shape, values.stride()):
                torch.Tensor.data.__set__(own, OnGpu(values))
            return own

        return tree_map_only(torch.Tensor, back, result)


def launch(operation, args, kwargs):
    if operation.is_view:
        return operation(*args, **kwargs)
    tree_map_only(torch.Tensor, streams[-1].read, (args, kwargs))
    if operation is aten.index_add.default and not torch.are_deterministic_algorithms_enabled():
        target, dim, index, source = args
        order = torch.randperm(len(index), generator=torch.Generator().manual_seed(int.from_bytes(os.urandom(4))))
        args = target, dim, index[order], source.index_select(dim, order)
    result = operation(*args, **kwargs)
    tree_map_only(torch.Tensor, streams[-1].write, args[0] if operation._schema.is_mutable else result)
    return result


def held(value):
    return value.held if isinstance(value, OnGpu) else value


def wait(operation):
    if capturing:
        raise RuntimeError(f"{operation} is not permitted while a graph is captured")
    if settings["sync"] == "error":
        raise RuntimeError(f"{operation} is a synchronizing CUDA operation")


def check(operation, args, kwargs):
    leaves = tree_leaves((args, kwargs))
    if any(isinstance(leaf, torch._C.Generator) for leaf in leaves):
        raise RuntimeError(f"{operation} expected a 'cuda' device type for generator but found 'cpu'")
    strays = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and not isinstance(leaf, OnGpu) and leaf.ndim]
    if operation is aten.copy_.default:
        target, source = args[:2]
        queued = isinstance(target, OnGpu) and (isinstance(source, OnGpu) or source.data_ptr() in pinned)
        pinned.discard(held(source).data_ptr())
        if not queued:
            wait(operation)
    elif (
        operation in INDEXING
        and isinstance(args[0], OnGpu)
        and all(t.dtype in (torch.long, torch.bool) for t in strays)
    ):
        if strays or any(index is not None and index.dtype == torch.bool for index in args[1]):
            wait(operation)
    elif strays:
        raise RuntimeError(f"{operation} expected all tensors to be on the same device, but found cuda:0 and cpu")
    elif operation in WAITING:
        wait(operation)


class Graph:
    """Replays the captured operations on the very same memory."""

    def __init__(self):
        self.operations = []

    def replay(self):
        for operation, args, kwargs, result in self.operations:
            if not operation.is_view:
                again = launch(operation, args, kwargs)
                for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                    if old is not new:
                        old.copy_(new)


@contextmanager
def capture(graph, stream):
    capturing.append(graph)
    try:
        with on_stream(stream):
            yield
    finally:
        capturing.pop()
        streams[-1].wait_stream(stream)  # A real capture begins by waiting for the whole device, and runs nothing.


def pin(tensor):
    copy = tensor.clone()
    pinned.add(copy.data_ptr())
    return copy


def install():
    def empty(size, dtype=None, memory_format=None, **others):
        return OnGpu(torch.empty(size, dtype=dtype, memory_format=memory_format))

    def empty_strided(size, stride, dtype=None, **others):
        return OnGpu(torch.empty_strided(size, stride, dtype=dtype))

    library = torch.library.Library("aten", "IMPL")
    for key in ("CUDA", "PrivateUse1"):
        library.impl("empty.memory_format", empty, key)
        library.impl("empty_strided", empty_strided, key)
    autocast = torch.library.Library("_", "IMPL")
    autocast.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    _setup_privateuseone_for_python_backend(BACKEND)
    getattr(torch, BACKEND).get_amp_supported_dtype = lambda: [torch.bfloat16]
    torch.backends.cudnn.enabled = False
    proxy_tensor.HANDLED_TYPES += (OnGpu,)
    torch.Tensor.pin_memory = pin
    vars(torch.cuda).update(
        _lazy_init=lambda: None,
        is_available=lambda: True,
        is_bf16_supported=lambda including_emulation=True: including_emulation,
        is_current_stream_capturing=lambda: bool(capturing),
        device_count=lambda: 1,
        current_device=lambda: 0,
        get_device_name=lambda device=None: "a pretend GPU",
        mem_get_info=lambda device=None: (8 << 30, 8 << 30),
        get_rng_state=lambda device=None: torch.zeros(1, dtype=torch.uint8),
        set_rng_state=lambda state, device=None: None,
        manual_seed=lambda seed: None,
        synchronize=lambda device=None: None,
        set_sync_debug_mode=lambda mode: settings.update(sync=mode),
        get_sync_debug_mode=lambda: settings["sync"],
        device=nullcontext,
        stream=on_stream,
        Stream=Stream,
        current_stream=lambda device=None: streams[-1],
        CUDAGraph=Graph,
        graph=capture,
    )
    return library, autocast


def pytest_configure(config):
    config.pretend_gpu = install()  # A library's kernels last only as long as it does.
