"""Runs a launch on an NVIDIA GPU, through the CUDA driver. It needs the package `cuda-bindings`."""

import ctypes
import re

import numpy as np
from cuda.bindings import driver as cuda

from translator.tensor_maps import SIZE, SWIZZLES, decode_tensor_map

_LOG_BYTES = 4096
_FORMATS = {"f2": "HALF", "f4": "FLOAT"}
_FORMATS |= {f"u{size}": f"UNSIGNED_INT{8 * size}" for size in (1, 2, 4)}
_FORMATS |= {f"i{size}": f"SIGNED_INT{8 * size}" for size in (1, 2, 4)}


class DriverError(Exception):
    pass


def call(function, *arguments):
    """The result of one of the driver's functions, without its status."""
    status, *results = function(*arguments)
    if status != cuda.CUresult.CUDA_SUCCESS:
        raise DriverError(f"{function.__name__}: {status.name}")
    return results[0] if len(results) == 1 else results


def open_device():
    """Makes the first GPU current, and says what it is."""
    call(cuda.cuInit, 0)
    device = call(cuda.cuDeviceGet, 0)
    call(cuda.cuCtxSetCurrent, call(cuda.cuDevicePrimaryCtxRetain, device))
    name = call(cuda.cuDeviceGetName, 100, device).partition(b"\0")[0].decode()
    version = call(cuda.cuDriverGetVersion)
    return f"{name}, CUDA {version // 1000}.{version % 1000 // 10}"


def run_on_gpu(text, launch):
    """The launch's buffers afterwards. After a `DriverError` the process may be of no further use."""
    module = _compiled(text)
    kernel = call(cuda.cuModuleGetFunction, module, launch.kernel.encode())
    for name, array in launch.variables.items():
        address, _ = call(cuda.cuModuleGetGlobal, module, name.encode())
        call(cuda.cuMemcpyHtoD, address, array.tobytes(), array.nbytes)

    memory = _Memory(launch, text)
    sizes = [call(cuda.cuFuncGetParamInfo, kernel, index)[1] for index in range(len(launch.arguments))]
    parameters = [memory.parameter(argument, size) for argument, size in zip(launch.arguments, sizes, strict=True)]
    pointers = np.array([parameter.ctypes.data for parameter in parameters] or [0], np.uint64)

    attribute = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    call(cuda.cuFuncSetAttribute, kernel, attribute, launch.dynamic_shared)
    call(cuda.cuLaunchKernel, kernel, *launch.grid, *launch.block, launch.dynamic_shared, 0, pointers.ctypes.data, 0)
    call(cuda.cuCtxSynchronize)
    return {name: memory.read(name) for name in launch.buffers}


def _compiled(text):
    log = bytearray(_LOG_BYTES)
    options = [cuda.CUjit_option.CU_JIT_ERROR_LOG_BUFFER, cuda.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    try:
        return call(cuda.cuModuleLoadDataEx, text.encode() + b"\0", len(options), options, [log, len(log)])
    except DriverError as error:
        raise DriverError(f"{error}: {log.rstrip(bytes(1)).decode(errors='replace')}") from None


def _uploaded(contents):
    address = call(cuda.cuMemAlloc, len(contents) or 1)
    if contents:
        call(cuda.cuMemcpyHtoD, address, contents, len(contents))
    return int(address)


class _Memory:
    """A launch's buffers on the GPU, and the arguments that refer to them."""

    def __init__(self, launch, text):
        self._arrays = launch.arrays
        self._addresses = {name: _uploaded(launch.arrays[name].tobytes()) for name in launch.buffers}
        #: For each buffer that is a CUDA array, the copy that brings it back.
        self._copies_back = {}
        # A launch does not say whether an image's outermost axis counts layers, and CUDA must know.
        self._has_layers = bool(re.search(r"\.a[12]d\.", text))

    def read(self, name):
        if name in self._copies_back:
            call(cuda.cuMemcpy3D, self._copies_back[name])
        contents = np.empty(self._arrays[name].shape, self._arrays[name].dtype)
        if contents.nbytes:
            call(cuda.cuMemcpyDtoH, contents.ctypes.data, self._addresses[name], contents.nbytes)
        return contents

    def parameter(self, argument, size):
        contents = bytearray(argument.contents)
        for offset, name in argument.pointers.items():
            if offset in argument.images:
                word = self._image(name, *argument.images[offset])
            else:
                word = int.from_bytes(contents[offset : offset + 8], "little") + self._addresses[name]
            contents[offset : offset + 8] = (word % 2**64).to_bytes(8, "little")
        if argument.is_tensor_map:
            contents = _tensor_map(decode_tensor_map(bytes(contents)))
            if size != SIZE:
                contents = _uploaded(contents).to_bytes(8, "little")
        return np.frombuffer(contents, np.uint8)

    def _image(self, name, image, is_texture):
        resource = cuda.CUDA_RESOURCE_DESC()
        format = getattr(cuda.CUarray_format, f"CU_AD_FORMAT_{_FORMATS[image.dtype.str[1:]]}")
        if is_texture and image.is_linear_memory:
            resource.resType = cuda.CUresourcetype.CU_RESOURCE_TYPE_LINEAR
            resource.res.linear.devPtr = self._addresses[name]
            resource.res.linear.format = format
            resource.res.linear.numChannels = image.shape[-1]
            resource.res.linear.sizeInBytes = self._arrays[name].nbytes
        else:
            resource.resType = cuda.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
            resource.res.array.hArray = self._array(name, image, format)
        if not is_texture:
            return int(call(cuda.cuSurfObjectCreate, resource))
        return int(call(cuda.cuTexObjectCreate, resource, _sampler(image), None))

    def _array(self, name, image, format):
        width, height, depth = (*image.shape[-2::-1], 0, 0)[:3]
        if self._has_layers and not depth:
            height, depth = 0, height
        shape = cuda.CUDA_ARRAY3D_DESCRIPTOR()
        shape.Width, shape.Height, shape.Depth = width, height, depth
        shape.Format, shape.NumChannels = format, image.shape[-1]
        shape.Flags = cuda.CUDA_ARRAY3D_SURFACE_LDST | (cuda.CUDA_ARRAY3D_LAYERED if self._has_layers else 0)
        array = call(cuda.cuArray3DCreate, shape)

        def copy(array_side, buffer_side):
            request = cuda.CUDA_MEMCPY3D()
            request.WidthInBytes = width * image.texel_bytes
            request.Height, request.Depth = height or 1, depth or 1
            fields = {
                f"{array_side}MemoryType": cuda.CUmemorytype.CU_MEMORYTYPE_ARRAY,
                f"{array_side}Array": array,
                f"{buffer_side}MemoryType": cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE,
                f"{buffer_side}Device": self._addresses[name],
                f"{buffer_side}Pitch": request.WidthInBytes,
                f"{buffer_side}Height": request.Height,
            }
            for field, value in fields.items():
                setattr(request, field, value)
            return request

        call(cuda.cuMemcpy3D, copy("dst", "src"))
        self._copies_back[name] = copy("src", "dst")
        return array


def _sampler(image):
    sampler = cuda.CUDA_TEXTURE_DESC()
    sampler.addressMode = [getattr(cuda.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{image.address.upper()}")] * 3
    sampler.filterMode = getattr(cuda.CUfilter_mode, f"CU_TR_FILTER_MODE_{image.filter.upper()}")
    if not image.gives_floats:
        sampler.flags |= cuda.CU_TRSF_READ_AS_INTEGER
    if image.normalized_coordinates:
        sampler.flags |= cuda.CU_TRSF_NORMALIZED_COORDINATES
    return sampler


def _tensor_map(tensor):
    """NVIDIA's bytes for one of our maps."""
    element_bytes, *strides = tensor.strides
    encoded = call(
        cuda.cuTensorMapEncodeTiled,
        getattr(cuda.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * element_bytes}"),
        len(tensor.dims),
        tensor.address,
        [cuda.cuuint64_t(size) for size in tensor.dims],
        [cuda.cuuint64_t(stride) for stride in strides or [0]],
        [cuda.cuuint32_t(size) for size in tensor.box],
        [cuda.cuuint32_t(1) for _ in tensor.box],
        cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        cuda.CUtensorMapSwizzle(SWIZZLES.index(tensor.swizzle)),
        cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_NONE,
        cuda.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return ctypes.string_at(encoded.getPtr(), SIZE)
