"""Imported by the server that forks the tests' processes, so that they start with everything loaded."""

from identification import studying

studying.identify(optimizer="cmaes", stage2_optimizer="qiea")
