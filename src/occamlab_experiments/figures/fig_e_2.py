"""Fig. E.2: learners with a cap on complexity, and their bounds, at n = 7."""

from occamlab_experiments.harness import Lab, Outcome
from occamlab_experiments.setups.occam import caps
from occamlab_experiments.setups.occam.learning import TanhNetworks
from occamlab_experiments.setups.occam.priors import ORDERED


def run(lab: Lab) -> Outcome:
    study, targets = TanhNetworks(lab), caps.four_targets(lab, caps.SIMPLE_7)
    found = {name: caps.compare(study, t, caps.M_7, share=0.15) for name, t in targets.items()}
    claims = [
        *caps.common_claims(found),
        *(
            caps.learns(
                f"With 100 inputs, the network at σ_w=1 learns {name.lower()}.",
                [each.error(ORDERED) for each in found[name]],
            )
            for name in ("1001 repeated", "Parity")
        ),
    ]
    panels = [repeats[0].panel(name, legend=name == "Simple") for name, repeats in found.items()]
    return Outcome(claims, [panels[:2], panels[2:]])
