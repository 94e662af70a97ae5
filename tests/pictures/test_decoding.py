"""Decoding picture files to 8-bit sRGB: formats, colour profiles, orientation, alpha and corrupt files."""

import struct

import numpy as np
import pillow_heif
import pytest
import pyvips
from PIL import ExifTags, Image, ImageCms, ImageOps, TiffImagePlugin

from sfumato import PictureError, load_image
from sfumato.pictures.pillow_formats import open_with_pillow

# The test picture is 128 × 96 pixels, with one colour in each quadrant.
COLOURS = np.array([[(200, 60, 50), (70, 160, 80)], [(60, 90, 170), (220, 200, 120)]], dtype=np.uint8)
PIXELS = COLOURS.repeat(48, axis=0).repeat(64, axis=1)
PICTURE = Image.fromarray(PIXELS)
PIXELS_12_BIT = PIXELS.astype(np.uint16) * 16
# The values of the TIFF tag ExtraSamples. Image editors store a saved selection as an unspecified sample.
UNSPECIFIED_SAMPLE = 0
ALPHA_SAMPLE = 2


def build_vips_image(pixels=PIXELS, interpretation="srgb"):
    return pyvips.Image.new_from_array(pixels).copy(interpretation=interpretation)


def convert_to_profile(profile_name):
    return build_vips_image().icc_transform(profile_name, input_profile="srgb")


def sample_quadrants(pixels):
    """Return the colour at the centre of each quadrant, with shape (2, 2, 3)."""
    height, width, _ = pixels.shape
    return pixels[height // 4 :: height // 2, width // 4 :: width // 2].astype(int)


def compute_max_colour_error(pixels, expected=COLOURS):
    return np.abs(sample_quadrants(pixels) - expected).max()


def write_jp2_with_p3_profile(path):
    """Write a JPEG 2000 file, and replace its enumerated `colr` box with one that holds an ICC profile."""
    p3_image = convert_to_profile("p3")
    Image.fromarray(p3_image.numpy()).save(path)
    profile = p3_image.get("icc-profile-data")
    new_box = struct.pack(">I4s3B", 11 + len(profile), b"colr", 2, 0, 0) + profile
    old_box_length = 15

    data = bytearray(path.read_bytes())
    header_offset = data.index(b"jp2h") - 4
    box_offset = data.index(b"colr") - 4
    [header_length] = struct.unpack_from(">I", data, header_offset)
    struct.pack_into(">I", data, header_offset, header_length + len(new_box) - old_box_length)
    data[box_offset : box_offset + old_box_length] = new_box
    path.write_bytes(data)


def write_cmyk_image(path, icc_profile):
    samples = bytes(convert_to_profile("cmyk").write_to_memory())
    Image.frombytes("CMYK", PICTURE.size, samples).save(path, icc_profile=icc_profile)


def write_tiff_with_extra_samples(path, image, sample_types, **options):
    """Write `image` with a band for each of `sample_types`. Alpha bands are half opaque, and other bands are zero."""
    band_values = [128 if sample_type == ALPHA_SAMPLE else 0 for sample_type in sample_types]
    image.bandjoin(band_values).tiffsave(path, **options)

    # libvips declares every extra band as alpha, so patch the IFD entry: tag 338, type SHORT, count, values.
    count = len(sample_types)
    count_format = "Q" if options.get("bigtiff") else "I"
    entry_format = f"<HH{count_format}{count}H"
    old_entry = struct.pack(entry_format, 338, 3, count, *[ALPHA_SAMPLE] * count)
    new_entry = struct.pack(entry_format, 338, 3, count, *sample_types)
    assert old_entry in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old_entry, new_entry))


def write_ycbcr_tiff(path, subsampling, reference_black_white):
    """Write an uncompressed TIFF, in which the chroma of each `subsampling`-square block follows its luma."""
    black, white = np.reshape(reference_black_white, (3, 2)).T
    centred = np.asarray(PICTURE.convert("YCbCr")) - [0, 128, 128]
    samples = (centred * (white - black) / [255, 127, 127] + black).round().clip(0, 255).astype(np.uint8)
    grid = samples.reshape(PICTURE.height // subsampling, subsampling, PICTURE.width // subsampling, subsampling, 3)
    blocks = grid.swapaxes(1, 2).reshape(-1, subsampling**2, 3)
    data = np.hstack([blocks[..., 0], blocks[:, 0, 1:]]).tobytes()
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags[TiffImagePlugin.IMAGEWIDTH] = PICTURE.width
    tags[TiffImagePlugin.IMAGELENGTH] = PICTURE.height
    tags[TiffImagePlugin.BITSPERSAMPLE] = (8, 8, 8)
    tags[TiffImagePlugin.COMPRESSION] = 1  # Uncompressed.
    tags[TiffImagePlugin.PHOTOMETRIC_INTERPRETATION] = 6  # YCbCr.
    tags[TiffImagePlugin.STRIPOFFSETS] = 0
    tags[TiffImagePlugin.SAMPLESPERPIXEL] = 3
    tags[TiffImagePlugin.ROWSPERSTRIP] = PICTURE.height
    tags[TiffImagePlugin.STRIPBYTECOUNTS] = len(data)
    tags[TiffImagePlugin.YCBCRSUBSAMPLING] = (subsampling, subsampling)
    tags[TiffImagePlugin.REFERENCEBLACKWHITE] = reference_black_white
    path.write_bytes(b"II*\0\x08\0\0\0" + tags.tobytes(8) + data)


WRITERS_BY_FILE_NAME = {
    **{f"plain.{suffix}": PICTURE.save for suffix in ("jpg", "png", "tif", "bmp", "gif", "webp", "avif", "jp2")},
    "it's [1] é.jpg": PICTURE.save,
    "jpeg.png": lambda path: PICTURE.save(path, "JPEG"),
    "plain.heic": lambda path: pillow_heif.from_pillow(PICTURE).save(path),
    "lab.tif": lambda path: PICTURE.convert("LAB").save(path),
    "16 bit.png": lambda path: build_vips_image(PIXELS.astype(np.uint16) * 257, "rgb16").write_to_file(path),
    "12 in 16 bit.tif": lambda path: build_vips_image(PIXELS_12_BIT, "rgb16").write_to_file(path),
    "12 in 16 bit, opaque.tif": lambda path: (
        build_vips_image(PIXELS_12_BIT, "rgb16").bandjoin(65535).write_to_file(path)
    ),
    "float.tif": lambda path: build_vips_image().colourspace("scrgb").write_to_file(path),
    "p3.jpg": lambda path: convert_to_profile("p3").write_to_file(path),
    "p3.jp2": write_jp2_with_p3_profile,
    "cmyk.jpg": lambda path: convert_to_profile("cmyk").write_to_file(path),
    "cmyk, no profile.jpg": lambda path: write_cmyk_image(path, None),
    "cmyk, rgb profile.tif": lambda path: write_cmyk_image(
        path, ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    ),
    "broken profile.jpg": lambda path: PICTURE.save(path, icc_profile=b"not a profile" * 20),
    "pyramid.tif": lambda path: build_vips_image().tiffsave(
        path, tile=True, pyramid=True, tile_width=32, tile_height=32
    ),
    "big.tif": lambda path: build_vips_image().tiffsave(path, bigtiff=True),
    "pages.tif": lambda path: PICTURE.save(path, save_all=True, append_images=[ImageOps.invert(PICTURE)]),
    "half-size verso.tif": lambda path: PICTURE.save(
        path, save_all=True, append_images=[ImageOps.invert(PICTURE).reduce(2)]
    ),
}


@pytest.mark.parametrize("name", WRITERS_BY_FILE_NAME)
@pytest.mark.parametrize("max_side", [None, 32])
def test_every_format_decodes_to_the_same_colours(tmp_path, name, max_side):
    WRITERS_BY_FILE_NAME[name](tmp_path / name)
    pixels = load_image(tmp_path / name, max_side)
    assert pixels.dtype == np.uint8
    assert pixels.shape == ((24, 32, 3) if max_side else (96, 128, 3))
    assert compute_max_colour_error(pixels) <= (22 if "cmyk" in name else 6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp"])
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = tmp_path / f"rotated.{suffix}"
    PICTURE.save(path, exif=exif)
    PICTURE.save(tmp_path / "reference.png", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "reference.png")))
    assert load_image(path).shape == expected.shape
    assert compute_max_colour_error(load_image(path, 64), sample_quadrants(expected)) <= 6


def test_greyscale_with_alpha_is_composited_on_white_as_rgb(tmp_path):
    Image.new("LA", (8, 8), (0, 128)).save(tmp_path / "translucent.png")
    assert np.abs(load_image(tmp_path / "translucent.png") - np.full((8, 8, 3), 127)).max() <= 1


@pytest.mark.parametrize("options", [{}, {"bigtiff": True}, {"tile": True, "tile_width": 32, "tile_height": 32}])
@pytest.mark.parametrize("colour_space", ["srgb", "b-w", "cmyk", "12 bit"])
def test_unspecified_extra_sample_is_not_treated_as_alpha(tmp_path, colour_space, options):
    if colour_space == "12 bit":
        image = build_vips_image(PIXELS_12_BIT, "rgb16")
    else:
        image = build_vips_image().colourspace(colour_space)
    image.tiffsave(tmp_path / "plain.tif", **options)
    write_tiff_with_extra_samples(tmp_path / "selection.tif", image, [UNSPECIFIED_SAMPLE], **options)
    assert np.array_equal(load_image(tmp_path / "selection.tif", 32), load_image(tmp_path / "plain.tif", 32))


@pytest.mark.parametrize(
    "sample_types", [[ALPHA_SAMPLE], [ALPHA_SAMPLE, UNSPECIFIED_SAMPLE], [UNSPECIFIED_SAMPLE, ALPHA_SAMPLE]]
)
def test_alpha_is_applied_at_any_index_among_the_extra_samples(tmp_path, sample_types):
    path = tmp_path / "translucent.tif"
    write_tiff_with_extra_samples(path, build_vips_image(), sample_types)
    assert compute_max_colour_error(load_image(path, 32), COLOURS / 2 + 127) <= 3


def test_small_pictures_are_not_enlarged(tmp_path):
    PICTURE.save(tmp_path / "small.png")
    assert np.array_equal(load_image(tmp_path / "small.png", 1000), PIXELS)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "jp2", "bmp", "heic", "gif", "avif"])
@pytest.mark.parametrize("max_side", [None, 32])
def test_truncated_file_is_rejected(tmp_path, suffix, max_side):
    pillow_heif.register_heif_opener()
    path = tmp_path / f"cut.{suffix}"
    Image.effect_noise((256, 256), 60).convert("RGB").save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(PictureError, match=r"cut\..*(cut short|not a whole picture)"):
        load_image(path, max_side)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"words", "known format"),
        (b"2 2\n1 2\n3 4\n", "known format"),
        (b'<svg xmlns="http://www.w3.org/2000/svg" width="50" height="50"></svg>', "known format"),
        (None, "cannot be opened"),
    ],
)
def test_error_for_an_invalid_file_names_the_file_and_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(PictureError, match=f"bad.jpg: .*{cause}"):
        load_image(tmp_path / "bad.jpg")


def test_excessive_pixel_count_is_rejected_from_the_header(tmp_path):
    path = tmp_path / "oversized.jpg"
    PICTURE.save(path)
    data = bytearray(path.read_bytes())
    dimensions_offset = data.index(b"\xff\xc0") + 5  # In the start-of-frame segment.
    struct.pack_into(">HH", data, dimensions_offset, 60_000, 60_000)
    path.write_bytes(data)
    with pytest.raises(PictureError, match="over 2,000,000,000 pixels"):
        load_image(path, 100)


@pytest.mark.parametrize("tile_size", [None, (128, 128)])
def test_jpeg_2000_with_an_odd_width_is_decoded_at_a_reduced_resolution(tmp_path, tile_size):
    path = tmp_path / "odd.jp2"
    PICTURE.resize((513, 384)).save(path, tile_size=tile_size)
    image, full_width, full_height = open_with_pillow(path, lambda *_: 60)
    assert (image.width, image.height) == (65, 48)
    assert (full_width, full_height) == (513, 384)
    assert compute_max_colour_error(image.numpy()) <= 6


@pytest.mark.parametrize(
    "samples", [np.float32(PIXELS[..., 0] / 255), np.int32(PIXELS[..., 0]) << 23, np.uint32(PIXELS) << 24]
)
def test_32_bit_samples_without_a_defined_white_level_are_rejected(tmp_path, samples):
    build_vips_image(samples, "srgb" if samples.ndim == 3 else "b-w").tiffsave(tmp_path / "deep.tif")
    with pytest.raises(PictureError, match="save it again as 8 or 16 bit"):
        load_image(tmp_path / "deep.tif")


@pytest.mark.parametrize("subsampling", [1, 2])
@pytest.mark.parametrize("reference_black_white", [(0, 255, 128, 255, 128, 255), (16, 235, 128, 240, 128, 240)])
def test_ycbcr_tiff_decodes_to_the_same_colours(tmp_path, subsampling, reference_black_white):
    write_ycbcr_tiff(tmp_path / "a.tif", subsampling, reference_black_white)
    for max_side in (None, 32):
        assert compute_max_colour_error(load_image(tmp_path / "a.tif", max_side)) <= 4


@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_is_accepted_without_its_end_marker_but_not_with_missing_data(tmp_path, progressive):
    noise = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    path = tmp_path / "a.jpg"
    Image.fromarray(noise).save(path, progressive=progressive)
    expected = load_image(path)
    data = path.read_bytes()
    for valid_data in (data[:-2], data + bytes(500)):
        path.write_bytes(valid_data)
        assert np.array_equal(load_image(path), expected)
    for truncated_data in (data[:-200], data[:-2000], data[:-2000] + bytes(2000)):
        path.write_bytes(truncated_data)
        with pytest.raises(PictureError, match="cut short"):
            load_image(path, 32)
