"""Tune a PI controller on an identified model's linearization, and close the loop on the plant that made the data.

The plant is the stirred tank. The controller holds the reactor's temperature by the coolant's. It needs python-control.
"""

import argparse

import control
import numpy as np
from scipy.optimize import minimize

import neuroevo as ne
from neuroevo_plugins.datasets.simulated import integrate, reactor

COOLANT, STEP, ROWS = 295.0, 2.0, 80  # The operating point and the set point's step, in K, and the rows to watch.
PEAK = 1.4  # The most that the loop may magnify a disturbance, which keeps it robust to the model's errors.


def loop(plant: control.StateSpace, gains: np.ndarray) -> control.StateSpace:
    """A row's reading sets the next row's input, so the controller has one row of delay."""
    proportional, integral = gains
    return plant * control.tf([proportional + integral, -proportional], [1, -1, 0], plant.dt)


def step_response(plant: control.StateSpace, gains: np.ndarray) -> np.ndarray:
    return STEP * control.step_response(control.feedback(loop(plant, gains)), plant.dt * np.arange(ROWS)).outputs


def tune(plant: control.StateSpace) -> np.ndarray:
    """The gains with the least absolute error after a step, among those whose sensitivity stays under `PEAK`."""
    circle = np.exp(1j * np.geomspace(1e-3, np.pi, 100))

    def cost(logs: np.ndarray) -> float:
        peak = np.abs(1 / (1 + loop(plant, np.exp(logs))(circle))).max()
        return np.abs(STEP - step_response(plant, np.exp(logs))).mean() + 10 * max(peak - PEAK, 0)

    cautious = np.log(np.array([0.2, 0.02]) / plant.dcgain())
    return np.exp(minimize(cost, cautious, method="Nelder-Mead", options={"xatol": 0.02, "fatol": 1e-3}).x)


def on_the_plant(gains: np.ndarray) -> np.ndarray:
    """The temperature's rise after the set point's step, from the reactor's own equations and a noisy sensor."""
    rng, state = np.random.default_rng(0), integrate(reactor, (0.93, 317), np.full(300, COOLANT), 0.1, 2)[-1]
    start, coolant, summed, rises = state[1], COOLANT, 0.0, []
    for _ in range(ROWS):
        rises.append(state[1] - start)
        error = STEP - rises[-1] - rng.normal(0, 0.1)
        summed += error
        state = integrate(reactor, tuple(state), np.full(2, coolant), 0.1, 2)[-1]
        coolant = COOLANT + gains @ [error, summed]
    return np.array(rises)


def main(generations: int) -> tuple[np.ndarray, np.ndarray]:
    """Print the design, and return the step responses of the linear loop and of the real one."""
    model = ne.identify(ne.load_dataset("stirred-tank"), generations=generations, stage2_generations=2, workers=1).model
    linear = model.linearize(COOLANT, order=3)
    plant = control.ss(linear.A, linear.B, linear.C, linear.D, linear.dt)[model.outputs.index("temperature"), 0]
    gains = tune(plant)
    print(
        f"Steady-state gain {plant.dcgain():.2f} K/K; Kp = {gains[0]:.2f}, Ti = {plant.dt * gains[0] / gains[1]:.0f} s"
    )
    responses = step_response(plant, gains), on_the_plant(gains)
    for name, rise in zip(("Linear model", "Plant"), responses, strict=True):
        reached = plant.dt * np.argmax(rise > 0.9 * STEP)
        print(f"{name}: 90% of the step in {reached:.0f} s, peak {rise.max():.2f} K, end {rise[-20:].mean():.2f} K")
    return responses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=5, help="of stage 1; default: %(default)s")
    main(parser.parse_args().generations)
