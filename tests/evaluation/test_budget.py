import evenrank as er


def test_a_budget_keeps_a_margin_for_chance(market):
    tables = {"protect": {"seller_size": "small"}, "test": market.test}
    summary = er.targets_for_loss(market.candidates, market.items, max_loss=0.1, **tables).summary
    error = (summary["held_out_high"] - summary["held_out_low"]) / (2 * 1.96)
    # To be within the budget nine times in ten takes 1.28 standard errors.
    assert 0 < summary["held_out_loss"] <= 0.1 - 1.28 * error
