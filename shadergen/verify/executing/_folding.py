"""Chooses the cases that run again under a tiny limit on workgroups. Ordinary cases are far too small to fold."""

import math

from shadergen.verify.cases import ANY_COUNT, Groups, Plan

_LIMITS = (2, 3, 4, 5, 7)


class Folding:
    """The first case that can be folded is. If that leaves no surplus workgroup, so is the first one that does."""

    def __init__(self) -> None:
        self._has_folded = self._had_surplus = False

    def limit_for(self, plan: Plan) -> Groups | None:
        """The maxComputeWorkGroupCount under which this case should run as well."""
        if not plan.variant.fold or plan.case.grid is None or self._had_surplus:
            return None
        axis = "xy".index(plan.variant.fold)
        count = plan.dispatch.groups[axis]

        def limited(most: int) -> Groups:
            return (most, *ANY_COUNT[1:]) if axis == 0 else (ANY_COUNT[0], most, ANY_COUNT[2])

        for limit in (limited(most) for most in _LIMITS if most < count):
            if _leaves_surplus(plan, limit):
                return limit
        return None if count < 2 or self._has_folded else limited(min(count - 1, _LIMITS[0]))

    def note_run(self, plan: Plan, limit: Groups) -> None:
        self._has_folded, self._had_surplus = True, _leaves_surplus(plan, limit)


def _leaves_surplus(plan: Plan, limit: Groups) -> bool:
    return math.prod(plan.groups(limit)) > math.prod(plan.dispatch.groups)
