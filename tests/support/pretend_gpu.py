"""A GPU for machines without one: it computes on the CPU, and objects where CUDA would.

Inside `PretendGpu()`, tensors that exist already say that they are on CUDA. One that is made
without a device is on the host, until it is moved.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
_MOVES = {"to", "type_as", "cpu"}
_INDEXING = {"__getitem__", "__setitem__"}  # A tensor on CUDA may be indexed from the host.
_PACKING = {"_pack_padded_sequence", "_pad_packed_sequence"}  # Their sizes are on the host.
_TAKE_EITHER = {"copy_", "view_as", "expand_as", "lstm", *_PACKING}


def device_of(tensor):
    return vars(tensor).get("pretend_device", CUDA)


def leave_on_host(model):
    """Mark the tensors that `model.cuda()` would not move, being neither weights nor buffers."""
    for module in model.modules():
        for value in vars(module).values():
            if isinstance(value, Tensor):
                value.pretend_device = CPU


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if function == Tensor.device.__get__:
            return device_of(args[0])
        if name == "numpy" and device_of(args[0]) == CUDA:
            raise RuntimeError("numpy() of a tensor on CUDA")
        given = _tensors([*args, *kwargs.values()])
        named = [x for x in (*args, *kwargs.values()) if type(x) is torch.device]
        args = [CPU if type(x) is torch.device else x for x in args]
        kwargs = {key: CPU if type(x) is torch.device else x for key, x in kwargs.items()}
        result = function(*args, **kwargs)
        if not _tensors([result]) and name != "__setitem__":
            return result
        device = named[0] if named else _destination(name, given)
        if name in _MOVES and result is args[0] and device_of(result) != device:
            result = result.clone()
        for index, tensor in enumerate(_tensors([result])):
            if not any(tensor is x for x in given):
                are_sizes = index == 1 and name in _PACKING
                tensor.pretend_device = CPU if are_sizes else device
        return result


def _tensors(values):
    flat = (x for value in values for x in (value if isinstance(value, list | tuple) else [value]))
    return [x for x in flat if isinstance(x, Tensor)]


def _destination(name, tensors):
    """The device of the results of a call that names none."""
    if name == "cpu" or not tensors:
        return CPU
    if name in _MOVES:
        return device_of(tensors[-1])
    first = device_of(tensors[0])
    if name in _TAKE_EITHER or (name in _INDEXING and first == CUDA):
        return first
    # CUDA takes a single number from the host, and fairseq gives attention an empty placeholder.
    devices = {device_of(x) for x in tensors if device_of(x) == CUDA or (x.dim() and x.numel())}
    if len(devices) > 1:
        raise RuntimeError(f"{name} has tensors on CUDA and on the host")
    return devices.pop() if devices else CPU
