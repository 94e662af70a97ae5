"""Rebuild the models that ship in the package: `python -m sfumato.shipped DATA WORK_FOLDER`."""
