def wrap_tensor(descriptor):
    return descriptor.memory
