"""tools/test_isaaclab.sh runs these, in an environment that has the real Isaac Lab."""

import os
import tempfile

from tests.isaaclab.assets import lay_out

# Isaac Lab reads the variable when it is imported.
_assets = tempfile.TemporaryDirectory()
lay_out(_assets.name)
os.environ["ISAACSIM_ASSET_ROOT"] = _assets.name
