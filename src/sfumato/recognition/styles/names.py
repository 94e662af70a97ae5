"""The labels of the shipped style classifier, and the prompts that describe them to the text encoder."""

from typing import NamedTuple


class Style(NamedTuple):
    """A style's display name and its descriptive prompts."""

    name: str
    prompts: tuple[str, ...]


def _make_style(name: str, *prompts: str) -> Style:
    """Return a `Style` whose prompts are the remaining arguments."""
    return Style(name, prompts)


# Keyed by the directory names of the WikiArt data set.
STYLES = {
    "Abstract_Expressionism": _make_style(
        "Abstract Expressionism",
        "a gestural abstract expressionist painting with drips and sweeping brushstrokes",
        "a painting by Jackson Pollock, Willem de Kooning or Franz Kline",
    ),
    "Academic_Art": _make_style(
        "Academic Art", "a polished 19th-century academic salon painting", "a painting by Bouguereau, Cabanel or Gérôme"
    ),
    "Art_Nouveau_Modern": _make_style(
        "Art Nouveau",
        "an art nouveau illustration with flowing ornamental lines",
        "a work by Alphonse Mucha, Gustav Klimt or Aubrey Beardsley",
    ),
    "Baroque": _make_style(
        "Baroque",
        "a 17th-century baroque oil painting with dramatic light",
        "a painting by Rembrandt, Rubens or Caravaggio",
    ),
    "Byzantine_Art": _make_style(
        "Byzantine", "a byzantine orthodox icon on a gold ground", "a byzantine mosaic or church fresco"
    ),
    "Color_Field_Painting": _make_style(
        "Color Field",
        "a color field painting with large flat areas and bands of saturated color",
        "a painting by Mark Rothko, Barnett Newman, Morris Louis or Kenneth Noland",
    ),
    "Cubism": _make_style(
        "Cubism",
        "a cubist painting of fragmented geometric planes",
        "a painting by Pablo Picasso, Georges Braque or Juan Gris",
    ),
    "Early_Renaissance": _make_style(
        "Early Renaissance",
        "a 15th-century italian quattrocento tempera painting or fresco",
        "a painting by Fra Angelico, Piero della Francesca, Mantegna or Ghirlandaio",
    ),
    "Expressionism": _make_style(
        "Expressionism",
        "an expressionist painting with distorted forms and harsh color",
        "a painting by Ernst Ludwig Kirchner, Egon Schiele or Edvard Munch",
    ),
    "Fauvism": _make_style(
        "Fauvism",
        "a fauvist painting in vivid unnatural colors",
        "a painting by Henri Matisse, André Derain or Maurice de Vlaminck",
    ),
    "High_Renaissance": _make_style(
        "High Renaissance",
        "an italian high renaissance painting of about 1510",
        "a painting by Raphael, Leonardo da Vinci, Titian or Giorgione",
    ),
    "Impressionism": _make_style(
        "Impressionism",
        "an impressionist painting of light in loose brushstrokes",
        "a painting by Claude Monet, Renoir or Camille Pissarro",
    ),
    "Mannerism_Late_Renaissance": _make_style(
        "Mannerism",
        "a 16th-century italian mannerist painting with elongated figures",
        "a painting by Pontormo, Parmigianino, Bronzino or Tintoretto",
    ),
    "Minimalism": _make_style(
        "Minimalism",
        "a minimalist work of plain geometric shapes, grids or monochrome",
        "a work by Donald Judd, Agnes Martin or Robert Ryman",
    ),
    "Naive_Art_Primitivism": _make_style(
        "Naive Art",
        "a naive folk painting by a self-taught artist",
        "a painting by Henri Rousseau, Grandma Moses or Niko Pirosmani",
    ),
    "Neoclassicism": _make_style(
        "Neoclassicism",
        "a neoclassical painting of about 1800 with clear contours",
        "a painting by Jacques-Louis David, Ingres or Angelica Kauffman",
    ),
    "Northern_Renaissance": _make_style(
        "Northern Renaissance",
        "an early netherlandish or german renaissance panel painting",
        "a painting by Jan van Eyck, Hans Memling, Holbein or Cranach",
    ),
    "Pointillism": _make_style(
        "Pointillism",
        "a pointillist painting made of small dots of color",
        "a painting by Georges Seurat or Paul Signac",
    ),
    "Pop_Art": _make_style(
        "Pop Art", "a pop art print with comic and advertising imagery", "a work by Andy Warhol or Roy Lichtenstein"
    ),
    "Post_Impressionism": _make_style(
        "Post-Impressionism",
        "a post-impressionist painting with bold color and visible strokes",
        "a painting by Vincent van Gogh, Paul Cézanne or Paul Gauguin",
    ),
    "Proto_Renaissance": _make_style(
        "Proto-Renaissance",
        "a 14th-century italian trecento fresco or gold-ground panel",
        "a painting by Giotto, Cimabue, Simone Martini or Lorenzetti",
    ),
    "Realism": _make_style(
        "Realism",
        "a 19th-century realist painting of everyday life",
        "a painting by Gustave Courbet, Ilya Repin or Jean-François Millet",
    ),
    "Rococo": _make_style(
        "Rococo",
        "an 18th-century rococo painting in light colors",
        "a painting by Watteau, Boucher, Fragonard or Gainsborough",
    ),
    "Romanticism": _make_style(
        "Romanticism",
        "an early 19th-century romantic painting of sublime nature or drama",
        "a painting by Caspar David Friedrich, Turner or Delacroix",
    ),
    "Surrealism": _make_style(
        "Surrealism",
        "a surrealist painting of a dream with impossible objects",
        "a painting by René Magritte, Max Ernst, Yves Tanguy or Salvador Dalí",
    ),
    "Symbolism": _make_style(
        "Symbolism",
        "a mystical symbolist painting of about 1895",
        "a painting by Odilon Redon, Gustave Moreau or Arnold Böcklin",
    ),
    "Ukiyo_e": _make_style("Ukiyo-e", "a japanese ukiyo-e woodblock print", "a print by Hokusai, Hiroshige or Utamaro"),
    "Western_Medieval": _make_style(
        "Western Medieval", "a medieval illuminated manuscript miniature", "a romanesque or gothic wall painting"
    ),
}


def build_style_prompts(style: Style) -> list[str]:
    """Return the prompt ensemble for `style`: two templates with its name, then its descriptive prompts."""
    return [f"{style.name} painting", f"a painting in the {style.name} style", *style.prompts]
