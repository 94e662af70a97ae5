"""The baseline encoder: Pillow decoding, and transformers in float32. Usage: baseline.py IMAGE..."""

import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import SiglipImageProcessorPil, SiglipVisionModel

CHECKPOINT = "google/siglip2-base-patch16-224"
BATCH_SIZE = 32


class BaselineEncoder:
    """The vision tower of `CHECKPOINT`, without any optimisation."""

    def __init__(self) -> None:
        self.device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self.model = SiglipVisionModel.from_pretrained(CHECKPOINT).eval().to(self.device)
        self.processor = SiglipImageProcessorPil.from_pretrained(CHECKPOINT)

    @torch.inference_mode()
    def encode_files(self, paths: list[Path]) -> torch.Tensor:
        """Return the pooled output for each image, with shape (images, dimension)."""
        vectors = []
        for start in range(0, len(paths), BATCH_SIZE):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH_SIZE]]
            inputs = self.processor(images=images, return_tensors="pt").to(self.device)
            vectors.append(self.model(**inputs).pooler_output.cpu())
        return torch.cat(vectors)


if __name__ == "__main__":
    print(BaselineEncoder().encode_files([Path(argument) for argument in sys.argv[1:]]).shape)
