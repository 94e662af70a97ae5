"""The networks as PyTorch modules, for training, conversion to OpenVINO and inference on a GPU.

Attributes that hold parameters, buffers or submodules are `state_dict` keys in stored models, and cannot be renamed.
"""

from sfumato.encoders.train_extra import require_train_extra

# Callers check first, with the name of their operation. If one does not, this replaces an ImportError traceback.
require_train_extra("This operation")
