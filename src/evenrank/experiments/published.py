"""The numbers that the two papers print."""

from typing import NamedTuple


class RatedStudy(NamedTuple):
    """What Ramos, Boratto and Marras report on one data set."""

    data: str
    sizes: dict[str, int]
    class_shares: dict[tuple[str, str], float]
    classes_figure: str
    boxes_figure: str
    attributes: tuple[str, str]
    gaps: dict[str, tuple[str, tuple[float, ...]]]
    """By attribute: the table's name, and its upper triangle row by row."""
    quality: dict[tuple[str, ...], tuple[float, float]]
    """Table 6, by the attributes corrected for: τ and RMSE."""


ML_1M = RatedStudy(
    data="ml-1m",
    sizes={"ratings": 1_000_209, "users": 6_040, "items": 3_952},
    class_shares={("job", "4"): 0.1257, ("job", "8"): 0.0028},
    classes_figure="Figure 1",
    boxes_figure="Figure 5",
    attributes=("gender", "age"),
    gaps={
        "age": (
            "Table 3",
            (
                *(-0.0090, -0.0142, -0.0161, -0.0159, -0.0153, -0.0164),
                *(-0.0053, -0.0072, -0.0070, -0.0064, -0.0075),
                *(-0.0019, -0.0017, -0.0011, -0.0022),
                *(0.0002, 0.0008, -0.0003),
                *(0.0006, -0.0005),
                -0.0011,
            ),
        )
    },
    quality={
        (): (0.9950, 0.196207),
        ("gender",): (0.9954, 0.196164),
        ("age",): (0.9959, 0.196164),
        ("gender", "age"): (0.9961, 0.194862),
        ("gender", "age", "job"): (0.9982, 0.196171),
    },
)
PROPOSITION_1 = {"female": 0.906088, "male": 0.906067}
GROUPS_OF_THREE_ATTRIBUTES = 195

BOOK_CROSSING = RatedStudy(
    data="book-crossing",
    sizes={"ratings": 745_161, "users": 53_408, "items": 263_956},
    class_shares={
        ("location", "EU"): 0.5761,
        ("location", "NA+SA"): 0.2313,
        ("location", "AS+OC"): 0.1858,
    },
    classes_figure="Figure 2",
    boxes_figure="Figure 7",
    attributes=("age", "location"),
    gaps={
        "age": ("Table 4", (0.0004, 0.0020, 0.0048, 0.0016, 0.0044, 0.0028)),
        "location": ("Table 5", (0.0014, 0.0039, -0.0075, 0.0025, -0.0089, -0.0114)),
    },
    quality={
        (): (0.9914, 0.275991),
        ("age",): (0.9914, 0.275215),
        ("location",): (0.9913, 0.275104),
        ("age", "location"): (0.9914, 0.274718),
    },
)
USERS_WITH_A_CONTINENT = 22_625


class ListStudy(NamedTuple):
    """What Sonboli, Eskandanian, Burke, Liu and Mobasher report on one data set."""

    sizes: dict[str, int]
    ndcg: float
    table: str
    shares: dict[str, tuple[float, float, float]]
    """By method, the protected share at each of `LOSSES`."""
    plotted: tuple[str, str]
    """The features whose tolerances are drawn."""


LOSSES = (0.01, 0.02, 0.03)
MOVIES = ListStudy(
    sizes={"ratings": 559_070, "users": 6_000, "items": 14_623, "feature values": 323},
    ndcg=0.11,
    table="Table 4",
    shares={
        "far": (0.2865, 0.2864, 0.2864),
        "pfar": (0.2863, 0.2863, 0.2863),
        "mmr": (0.2844, 0.2928, 0.2992),
        "mmr-tolerance": (0.2899, 0.3083, 0.3213),
        "mmr-fairness": (0.3251, 0.3444, 0.3585),
        "ofair": (0.3659, 0.3941, 0.4134),
    },
    plotted=("genre", "country"),
)
MOVIES_PROTECTED = {
    "genre": ["Horror", "Music", "Mystery", "History"],
    "country": ["CA", "ES", "DE", "HK"],
}
KIVA = ListStudy(
    sizes={"ratings": 110_371, "users": 4_005, "items": 2_673},
    ndcg=0.076,
    table="Table 3",
    shares={
        "far": (0.1206, 0.1209, 0.1212),
        "pfar": (0.1207, 0.1208, 0.1209),
        "mmr": (0.1222, 0.1267, 0.1308),
        "mmr-tolerance": (0.1283, 0.1329, 0.1266),
        "mmr-fairness": (0.1400, 0.1514, 0.1703),
        "ofair": (0.1676, 0.2014, 0.2281),
    },
    plotted=("sector", "country"),
)
KIVA_FUNDED_LOANS = 116_650
KIVA_SILHOUETTE = 0.69
KIVA_PROTECTED_VALUES = {"sector": 5, "country": 23}
