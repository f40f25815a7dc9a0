"""The learning rate as a function of the step, so that there is no scheduler state to save or lose."""

import math

from atdsr.options.training import CosineOptions, CyclicCosineOptions, MultiStepOptions, TrainOptions


def learning_rate(options: TrainOptions, peak: float, step: int) -> float:
    """The rate of `step`, which counts from 1. Schedules count finished steps, as BasicSR's do."""
    if step < options.warmup_iter:
        return peak * step / options.warmup_iter
    if options.scheduler is None:
        return peak
    if isinstance(options.scheduler, MultiStepOptions):
        return _multi_step(options.scheduler, peak, step - 1)
    return _cosine(options.scheduler, peak, step - 1)


def _multi_step(schedule: MultiStepOptions, peak: float, done: int) -> float:
    restarts = zip(schedule.restarts, schedule.restart_weights, strict=True)
    since, weight = max((restart for restart in restarts if restart[0] <= done), default=(-1, 1.0))
    drops = sum(since < milestone <= done for milestone in schedule.milestones)
    return peak * weight * schedule.gamma**drops


def _cosine(schedule: CosineOptions | CyclicCosineOptions, peak: float, done: int) -> float:
    index = 0
    while done > schedule.periods[index]:
        done -= schedule.periods[index]
        index += 1
    floor = schedule.eta_min if isinstance(schedule, CosineOptions) else schedule.eta_mins[index]
    weight = schedule.restart_weights[index] if schedule.restart_weights else 1
    return floor + weight * (peak - floor) * (1 + math.cos(math.pi * done / schedule.periods[index])) / 2
