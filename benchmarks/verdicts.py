"""Holds medians against targets."""

from benchmarks.model import Bound, Lead, Measured, Ratio, Target, Verdict

TIMES = "x"


def judge(target: Target, unit: str, sides: dict[str, Measured]) -> Verdict:
    match target:
        case Lead(peer, at_least, ours):
            lead = _ratio(sides[ours], sides[peer])
            if lead is not None and not unit.endswith("/s"):
                lead = 1 / lead
            is_met = lead is not None and lead >= (at_least or 0)
            label = "speed" if ours == "Corbie" else f"{ours}: speed"
            wanted = f"at least {at_least:g}{TIMES}" if at_least else ""
            verdict = _verdict(f"{label} over {peer}", lead, TIMES, wanted, is_met)
            verdict.peer, verdict.lead, verdict.lead_wanted = peer, lead, at_least
        case Ratio(of, to, at_most, or_under, is_of_peer):
            ratio = _ratio(sides[of], sides[to])
            is_met = ratio is not None and (
                ratio <= (at_most or ratio) or sides[of].median <= (or_under or 0)
            )
            wanted = f"at most {at_most:g}{TIMES}" if at_most else ""
            wanted += f", or {or_under:g} {unit}" if or_under else ""
            verdict = _verdict(f"{of} over {to}", ratio, TIMES, wanted, is_met)
            if is_of_peer:
                verdict.peer, verdict.lead = to, ratio and 1 / ratio
                verdict.lead_wanted = at_most and 1 / at_most
        case Bound(at_most, of, detail):
            side, value = sides[of], None
            if side.figures:
                value = side.detail(detail) if detail else side.median
            label, unit = (f"{of}: {detail}", "") if detail else (of, f" {unit}")
            is_met = value is not None and value <= at_most
            verdict = _verdict(label, value, unit, f"at most {at_most:g}{unit}", is_met)
    return verdict


def _ratio(of: Measured, to: Measured) -> float | None:
    return of.median / to.median if of.figures and to.figures else None


def _verdict(label: str, value: float | None, unit: str, wanted: str, is_met: bool) -> Verdict:
    if value is None:
        return Verdict(label, None, unit, wanted, "not measured")
    return Verdict(
        label, value, unit, wanted, ("met" if is_met else "short") if wanted else "shown"
    )
