"""The fine-grained classes of the kind model. Each has a kind, a tradition and a prompt for the text encoder."""

from typing import NamedTuple

WORK_ON_PAPER = "work on paper"
OBJECT = "object"
# Each kind's family, which is reported when the probability of the kind itself is too low.
FAMILY_BY_KIND = {
    "painting": "painting",
    **dict.fromkeys(("drawing", "print", "manuscript"), WORK_ON_PAPER),
    "photograph": "photograph",
    "textile": "textile",
    **dict.fromkeys(("ceramic", "metalwork", "sculpture", "glass", "furniture", OBJECT), OBJECT),
}
KINDS = tuple(FAMILY_BY_KIND)

WESTERN = "Western"
BYZANTINE = "Byzantine"
CHINESE = "Chinese"
JAPANESE = "Japanese"
SOUTH_ASIAN = "South Asian"
ISLAMIC = "Islamic"
# Any other tradition. It is never reported as a prediction.
OTHER_TRADITION = "other"
# The model is trained on regions, and the prompts alone separate the traditions within a region. The training data have
# no Japanese paintings or Persian miniatures, so a head trained on traditions would call them Chinese and South Asian.
REGION_BY_TRADITION = {
    WESTERN: WESTERN,
    BYZANTINE: BYZANTINE,
    **dict.fromkeys((CHINESE, JAPANESE), "East Asia"),
    **dict.fromkeys((SOUTH_ASIAN, ISLAMIC), "South and West Asia"),
    OTHER_TRADITION: OTHER_TRADITION,
}
TRADITIONS = tuple(REGION_BY_TRADITION)


class PromptClass(NamedTuple):
    """One zero-shot class, and the kind and tradition that its probability counts toward."""

    kind: str
    tradition: str
    prompt: str


# Semicolon-separated prompts, by tradition and kind. Each prompt is a separate class.
_PROMPTS_BY_TRADITION = {
    WESTERN: {
        "painting": """an old master oil painting; an oil portrait painting; a european landscape painting in oil;
            a still life oil painting; a renaissance altarpiece or panel painting; an italian renaissance fresco;
            a 14th-century italian gothic gold-ground panel painting; an early netherlandish painting;
            a 19th-century academic painting; an impressionist painting; an expressionist or fauvist painting;
            a cubist painting; a surrealist painting; an abstract painting on canvas; a pop art painting;
            a minimalist monochrome or geometric painting; a naive folk art painting from europe or america;
            an art nouveau or symbolist painting; a european watercolor painting; a portrait miniature on ivory;
            a black and white reproduction of an old oil painting; an oil painting in a gilded frame;
            a contemporary mural painted on a wall; a romanesque wall painting""",
        "drawing": """an old master drawing in chalk; a pen and brown ink drawing with wash; a pencil sketch on paper;
            a charcoal drawing; a modern line drawing on paper; an architectural drawing; a pastel study on paper""",
        "print": """an old master engraving; an etching; a lithograph; a european woodcut; a mezzotint portrait print;
            a vintage lithograph poster; a modern screenprint; a printed book illustration""",
        "manuscript": "a page of a medieval illuminated manuscript; a miniature from a book of hours",
        "textile": """a flemish tapestry; a european embroidery or sampler; a piece of lace; a patchwork quilt;
            a european woven silk or printed cotton fabric; a european dress or costume on a mannequin""",
        "ceramic": """a meissen or sevres porcelain piece; an italian maiolica dish; english pottery or delftware;
            a european porcelain figurine""",
        "metalwork": """a european silver teapot, cup or candlestick; european armor or a sword; a european medal;
            european jewelry or a watch; a medieval reliquary or chalice""",
        "sculpture": """a european marble statue or bust; a european bronze sculpture; a medieval carved wooden statue;
            a modern abstract sculpture; a minimalist sculpture or installation in a gallery""",
        "glass": "a european glass goblet or vase; a glass paperweight; a stained glass window",
        "furniture": "an antique european chair, table or cabinet; a piece of modern design furniture",
        OBJECT: "an antique clock or scientific instrument; a musical instrument",
    },
    BYZANTINE: {
        "painting": """a byzantine icon; a russian orthodox icon; a greek orthodox icon of a saint;
            a byzantine church fresco; a byzantine mosaic; an orthodox icon with a silver cover""",
        "manuscript": "a page of a byzantine or armenian gospel book",
        "textile": "a coptic textile fragment",
        OBJECT: "a byzantine ivory, enamel or cross",
    },
    CHINESE: {
        "painting": """a chinese ink landscape painting; a chinese hanging scroll painting; a chinese handscroll;
            a chinese bird and flower painting; a chinese figure painting on silk; a chinese ancestor portrait;
            a chinese album leaf or fan painting; a chinese buddhist mural from dunhuang""",
        "manuscript": "chinese calligraphy; a handscroll of chinese calligraphy in columns of characters",
        "textile": "a chinese silk robe; a chinese embroidered or woven silk textile",
        "ceramic": """chinese blue and white porcelain; a chinese glazed stoneware or celadon vessel;
            chinese enameled porcelain; ancient chinese pottery; a tang dynasty ceramic tomb figure""",
        "metalwork": "an ancient chinese ritual bronze; a chinese bronze mirror; chinese gold, silver or cloisonne",
        "sculpture": "a chinese buddhist sculpture; a chinese stone carving or relief",
        "furniture": "chinese hardwood furniture",
        OBJECT: "a chinese jade carving; chinese lacquerware; a chinese stone stele or its rubbing",
    },
    JAPANESE: {
        "painting": """a japanese folding screen painting with gold leaf; a japanese zen ink painting, sumi-e;
            a japanese hanging scroll painting, kakemono; a japanese emaki picture scroll in yamato-e style;
            a japanese nihonga or rinpa painting""",
        "print": """a japanese ukiyo-e woodblock print; a japanese woodblock print of a kabuki actor or a courtesan;
            a japanese landscape woodblock print by hiroshige or hokusai; a page of a japanese woodblock book;
            a surimono or shin-hanga print of birds and flowers""",
        "manuscript": "japanese kana calligraphy",
        "textile": "a japanese kimono",
        "ceramic": "a japanese raku tea bowl; japanese imari or satsuma ware",
        "metalwork": "a japanese sword, tsuba or samurai armor",
        "sculpture": "a japanese wooden buddhist statue or noh mask",
        OBJECT: "a japanese netsuke, inro or maki-e lacquer box",
    },
    SOUTH_ASIAN: {
        "painting": """a mughal miniature painting; a rajput or pahari miniature painting from india;
            an indian folk painting, madhubani, warli or pattachitra; a tanjore or mysore painting of a hindu deity;
            an indian temple mural; a kalighat or bengal school painting; an indian company school watercolor;
            a 19th-century watercolor of people or buildings in india; a modern indian painting""",
        "manuscript": "a jain or sanskrit manuscript page",
        "textile": "an indian sari, chintz or kashmir shawl",
        "metalwork": "an indian brass vessel or mughal jewelry",
        "sculpture": "an indian stone sculpture of a hindu deity; a chola bronze; a gandhara buddha",
    },
    ISLAMIC: {
        "painting": """a persian miniature painting from the shahnameh; a safavid or timurid persian miniature;
            an ottoman turkish miniature; a qajar persian painting""",
        "manuscript": "a page of the quran; arabic or persian calligraphy",
        "textile": "a persian or turkish carpet; an ottoman or safavid silk textile",
        "ceramic": "an iznik tile or dish; a persian lusterware or fritware bowl",
        "metalwork": "islamic inlaid brass metalwork",
        "glass": "a mamluk glass mosque lamp",
    },
    OTHER_TRADITION: {
        "painting": """a tibetan thangka; an ancient egyptian tomb painting; an ancient roman fresco or mosaic;
            an australian aboriginal dot or bark painting; a prehistoric cave painting; a korean minhwa folk painting;
            an ethiopian church painting""",
        "print": "an antique printed map; a scanned page of printed text; a chart, a diagram or a screenshot",
        "manuscript": "an ancient egyptian papyrus; an aztec or maya codex; a handwritten letter or document",
        "photograph": """a black and white documentary photograph; a gelatin silver print photograph;
            a photographic portrait of a person; a 19th-century albumen photograph or daguerreotype;
            a color photograph of people; a photograph of a landscape, a street or a building;
            a photograph of an animal or a plant; a black and white travel photograph taken in asia or africa;
            a fine art black and white photograph of nature or still life;
            a black and white photograph of an interior""",
        "textile": """an ancient andean textile; an african woven cloth; a navajo blanket; an indonesian batik or ikat;
            a fragment of ancient woven cloth""",
        "ceramic": """an ancient greek painted vase; ancient roman or egyptian pottery;
            a pre-columbian moche, nasca or maya ceramic vessel; african or native american pottery""",
        "metalwork": "an ancient greek or roman coin; ancient gold jewelry; an ancient bronze tool or vessel",
        "sculpture": """an ancient greek or roman marble sculpture; an ancient egyptian statue or relief;
            an ancient terracotta or bronze figurine; an african wooden mask or figure;
            a pre-columbian stone sculpture; a khmer or thai sculpture""",
        "glass": "an ancient roman glass bottle",
        OBJECT: """an ancient egyptian amulet or scarab; a woven basket or beadwork; a stone tool or a cylinder seal;
            the back of a canvas with wooden stretcher bars; a colorchecker calibration target;
            a leather book binding""",
    },
}
PROMPT_CLASSES = tuple(
    PromptClass(kind, tradition, " ".join(prompt.split()))
    for tradition, prompts_by_kind in _PROMPTS_BY_TRADITION.items()
    for kind, prompts in prompts_by_kind.items()
    for prompt in prompts.split(";")
)
