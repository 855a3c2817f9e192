"""Example 1 of the reputation paper: six users and five items, with its Tables 1 and 2."""

import polars as pl

from evenrank.evaluation import disparity
from evenrank.experiments.reproduction import Findings
from evenrank.reputation.board import Board
from evenrank.reputation.methods.agreement import Agreement
from evenrank.reputation.ranking import rank
from evenrank.tables.columns import ITEM, RATING, SCORE, USER

_STARS = ("54523", "55533", "55533", "45523", "24351", "34342")
_TOP = 5
# The printed reputation of each user, and score of each item.
_TABLES = {
    "Table 1": (
        (0.9255, 0.9460, 0.9460, 0.9446, 0.8540, 0.9140),
        (0.8071, 0.9026, 0.8721, 0.6272, 0.5052),
    ),
    "Table 2": (
        (0.8690, 0.8895, 0.8895, 0.8881, 0.8769, 0.8911),
        (0.8001, 0.9006, 0.8667, 0.6335, 0.5003),
    ),
}


def work_example(findings: Findings) -> None:
    """Compare every number of the example's four parts."""
    cells = [
        (user, item, int(stars))
        for user, row in enumerate(_STARS)
        for item, stars in enumerate(row)
    ]
    ratings = pl.DataFrame(cells, [USER, ITEM, RATING], orient="row")
    ages = ["<=40", "<=40", ">40", ">40", "<=40", "<=40"]
    users = pl.DataFrame({USER: range(6), "gender": list("AAAABB"), "age": ages})

    def board(*by: str) -> Board:
        attributes = users if by else None
        return rank(ratings, users=attributes, by=by, scale=(1, _TOP), method=Agreement())

    def gap(of: Board, attribute: str) -> float:
        return float(disparity(of.raters, users, by=attribute).table["difference"].item())

    uncorrected = board()
    by_gender = board("gender")
    jointly = board("gender", "age")
    for part, its in {"Table 1": uncorrected, "Table 2": by_gender}.items():
        reputations, scores = _TABLES[part]
        for quantity, printed, measured in (
            ("reputation of user", reputations, its.raters["reputation"]),
            ("score of item", scores, its.items.sort(ITEM)[SCORE] / _TOP),
        ):
            for number, (theirs, ours) in enumerate(zip(printed, measured, strict=True), 1):
                findings.compare(part, f"{quantity} {number}", theirs, ours)
    findings.compare("Example, part 2", "gender A less B", 0.0565, gap(uncorrected, "gender"))
    findings.compare("Example, part 3", "age <=40 less >40", -0.0072, gap(by_gender, "age"))
    for attribute, name, mean in jointly.classes.select("attribute", "class", "reputation").rows():
        findings.compare("Example, part 4", f"mean of {attribute} {name}", 0.8840, mean)
