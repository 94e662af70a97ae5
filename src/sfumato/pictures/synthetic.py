"""Generate synthetic pictures in five clearly different styles, for the demo and for tests."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter
from scipy.spatial import Delaunay

from sfumato.arrays import Floats

WIDTH = 560
HEIGHT = 448
Colour = tuple[int, int, int]

_SATURATED_COLOURS: list[Colour] = [
    (205, 40, 35),
    (240, 190, 30),
    (30, 80, 170),
    (235, 120, 30),
    (25, 130, 100),
    (130, 35, 90),
]


def generate_picture(style: str, seed: int) -> Image.Image:
    """Generate an RGB picture in `style`, a key of `STYLE_GENERATORS`. The same arguments give the same pixels."""
    style_index = list(STYLE_GENERATORS).index(style)
    rng = np.random.default_rng([seed, style_index])
    pixels = np.asarray(STYLE_GENERATORS[style](rng), dtype=np.float32)
    canvas_noise = rng.normal(0, 3, (HEIGHT, WIDTH, 1))
    return Image.fromarray(np.clip(pixels + canvas_noise, 0, 255).astype(np.uint8))


def _sample_palette(rng: Generator, colour_count: int) -> list[Colour]:
    """Sample `colour_count` saturated colours without replacement, and jitter each."""
    indices = rng.permutation(len(_SATURATED_COLOURS))[:colour_count]
    return [_jitter_colour(rng, _SATURATED_COLOURS[index], 14) for index in indices]


def _jitter_colour(rng: Generator, colour: Colour, standard_deviation: float) -> Colour:
    """Add Gaussian noise to each channel of `colour`."""
    red, green, blue = np.clip(rng.normal(colour, standard_deviation), 0, 255).astype(int).tolist()
    return red, green, blue


def _generate_value_noise(rng: Generator, grid_size: int) -> Floats:
    """Return smooth noise from 0 to 1 of shape (HEIGHT, WIDTH), by upsampling a random square grid."""
    grid = Image.fromarray(rng.random((grid_size, grid_size), dtype=np.float32))
    return np.asarray(grid.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)).clip(0, 1)


def _draw_drips(rng: Generator) -> Image.Image:
    """Draw a drip painting: smooth random walks of varying width, with splashes along them."""
    image = Image.new("RGB", (WIDTH, HEIGHT), _jitter_colour(rng, (215, 200, 170), 6))
    draw = ImageDraw.Draw(image)
    colours = [(20, 18, 20), (20, 18, 20), (240, 238, 228), *_sample_palette(rng, 2)]
    stroke_count = 150
    points_per_stroke = 50
    for _ in range(stroke_count):
        colour = colours[rng.integers(len(colours))]
        initial_angle = rng.uniform(0, 7)
        curvatures = np.cumsum(rng.normal(0, 0.035, points_per_stroke))
        angles = initial_angle + np.cumsum(curvatures)
        origin = rng.uniform(0, (WIDTH, HEIGHT))
        points = origin + 5 * np.cumsum([np.cos(angles), np.sin(angles)], axis=1).T
        line_widths = np.clip(2 + np.cumsum(rng.normal(0, 0.5, points_per_stroke)), 1, 7)
        for start, end, line_width in zip(points, points[1:], line_widths, strict=False):
            draw.line([*start, *end], colour, int(line_width))
        splash_origins = points[::6]
        for centre in splash_origins + rng.normal(0, 12, splash_origins.shape):
            draw.circle(tuple(centre), rng.exponential(1.5) + 0.5, colour)
    return image


def _draw_colour_fields(rng: Generator) -> Image.Image:
    """Draw a colour field painting: two or three stacked rectangles with soft edges on a coloured background."""
    background_colour, *field_colours = _sample_palette(rng, int(rng.integers(3, 5)))
    image = Image.new("RGB", (WIDTH, HEIGHT), background_colour)
    cumulative_heights = np.cumsum([0, *rng.uniform(1, 3, len(field_colours))])
    boundaries = 12 + (HEIGHT - 24) * cumulative_heights / cumulative_heights[-1]
    for colour, top, bottom in zip(field_colours, boundaries, boundaries[1:], strict=False):
        mask = Image.new("L", image.size)
        ImageDraw.Draw(mask).rectangle((28, top + 9, WIDTH - 28, bottom - 9), 255)
        blurred_mask = np.asarray(mask.filter(ImageFilter.GaussianBlur(9))) / 255
        fine_noise = _generate_value_noise(rng, 45)
        coarse_noise = _generate_value_noise(rng, 7)
        opacity = np.clip(2.2 * blurred_mask - 0.9 * fine_noise, 0, 1) * (0.8 + 0.2 * coarse_noise)
        image.paste(colour, mask=Image.fromarray((255 * opacity).astype(np.uint8)))
    return image


def _draw_landscape(rng: Generator) -> Image.Image:
    """Draw a landscape in flat colours: a sky with a sun, three bands of terrain, and three trees."""
    image = Image.new("RGB", (WIDTH, HEIGHT), _jitter_colour(rng, (175, 200, 230), 14))
    draw = ImageDraw.Draw(image)
    sun_centre = rng.uniform((60, 40), (WIDTH - 60, 110))
    draw.circle(tuple(sun_centre), 34, (250, 220, 120))
    for top_fraction, colour in ((0.42, (130, 130, 190)), (0.56, (80, 140, 185)), (0.74, (170, 185, 85))):
        top_edge = HEIGHT * top_fraction + 90 * (_generate_value_noise(rng, 4)[0] - 0.5)
        vertices = [(0, HEIGHT), *enumerate(top_edge.tolist()), (WIDTH, HEIGHT)]
        draw.polygon(vertices, _jitter_colour(rng, colour, 14))
    for trunk_x, trunk_y in rng.uniform((30, 330), (WIDTH - 30, 420), (3, 2)):
        draw.line((trunk_x, trunk_y, trunk_x, trunk_y - 120), (110, 65, 70), 12)
        for foliage_centre in rng.normal((trunk_x, trunk_y - 150), 22, (7, 2)):
            draw.circle(tuple(foliage_centre), 32, _jitter_colour(rng, (55, 115, 80), 16))
    return image


def _draw_dots(rng: Generator) -> Image.Image:
    """Draw a pointillist painting: dots whose colours are noisy samples of a landscape."""
    landscape = np.asarray(_draw_landscape(rng))
    image = Image.new("RGB", (WIDTH, HEIGHT), (240, 232, 215))
    draw = ImageDraw.Draw(image)
    dot_count = 14_000
    centres = rng.integers(0, (WIDTH, HEIGHT), (dot_count, 2))
    landscape_colours = landscape[centres[:, 1], centres[:, 0]]
    colours = np.clip(rng.normal(landscape_colours, 26), 0, 255).astype(int)
    for centre, colour in zip(centres.tolist(), colours.tolist(), strict=True):
        draw.circle(centre, 3.4, tuple(colour))
    return image


def _draw_facets(rng: Generator) -> Image.Image:
    """Draw a cubist painting: a Delaunay triangulation whose triangles are shaded in earth colours."""
    corners = [(0, 0), (WIDTH, 0), (0, HEIGHT), (WIDTH, HEIGHT)]
    vertices = np.vstack([corners, rng.normal((WIDTH / 2, HEIGHT / 2), (170, 140), (60, 2))])
    triangulation = Delaunay(vertices)
    pixel_coordinates = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), axis=-1)
    triangle_indices = triangulation.find_simplex(pixel_coordinates)

    palette = np.array(
        [(170, 135, 85), (110, 110, 100), (195, 180, 145), (95, 70, 45), _jitter_colour(rng, (120, 115, 105), 22)]
    )
    triangle_colours = palette[rng.integers(len(palette), size=len(triangulation.simplices))]
    # Each triangle is brightest at its first vertex.
    first_vertices = vertices[triangulation.simplices[triangle_indices, 0]]
    brightness = 1.25 - np.linalg.norm(pixel_coordinates - first_vertices, axis=-1).clip(0, 150) / 200
    texture = 0.88 + 0.24 * _generate_value_noise(rng, 70)
    pixels = triangle_colours[triangle_indices] * (brightness * texture)[..., None]

    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for vertex_indices in triangulation.simplices:
        draw.line(vertices[vertex_indices[:2]].ravel().tolist(), (45, 35, 28), 2)
    return image


def _draw_halftone(rng: Generator) -> Image.Image:
    """Draw a pop art picture: three nested stars with black outlines on a halftone screen."""
    dot_colour, outer_colour, inner_colour = _sample_palette(rng, 3)
    image = Image.new("RGB", (WIDTH, HEIGHT), (250, 246, 232))
    draw = ImageDraw.Draw(image)
    tone = _generate_value_noise(rng, 3)
    for row_index, y in enumerate(range(0, HEIGHT, 14)):
        for x in range(row_index % 2 * 8, WIDTH, 16):
            draw.circle((x, y), 2.5 + 4 * tone[y, x], dot_colour)

    centre = rng.uniform((170, 150), (WIDTH - 170, HEIGHT - 150))
    vertex_count = 26
    for star_radius, colour in ((230, outer_colour), (150, (252, 225, 30)), (75, inner_colour)):
        angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False) + rng.normal(0, 0.06, vertex_count)
        radii = star_radius * np.resize([1, 0.55], vertex_count) * rng.uniform(0.75, 1.1, vertex_count)
        vertices = centre + (radii * [np.cos(angles), np.sin(angles)]).T
        draw.polygon(vertices.ravel().tolist(), fill=colour, outline=(10, 10, 10), width=5)
    return image


# A style's index is part of its random seed, so reordering the entries changes the pictures.
STYLE_GENERATORS: dict[str, Callable[[Generator], Image.Image]] = {
    "drips": _draw_drips,
    "colour fields": _draw_colour_fields,
    "dots": _draw_dots,
    "facets": _draw_facets,
    "halftone": _draw_halftone,
}
