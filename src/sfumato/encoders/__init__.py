"""Encode pictures and text as feature vectors."""

import os

# Both libraries read these variables on import, and otherwise send telemetry.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
