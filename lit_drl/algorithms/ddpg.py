"""The deep deterministic policy gradient (Lillicrap et al., 2016)."""

from lit_drl.algorithms.off_policy import Deterministic, DeterministicLoss
from lit_drl.networks.continuous import DeterministicPolicy


class DDPG(Deterministic):
    """One critic fits r + γ Q⁻(s', μ⁻(s')), and the policy climbs Q(s, μ(s)).

    Departures, as in the TD3 paper's DDPG: exploration noise is Gaussian, not Ornstein-Uhlenbeck; there is
    no batch normalisation or weight decay; and the action enters the critic's first dense layer.
    """

    def make_loss(self, policy: DeterministicPolicy) -> DeterministicLoss:
        return DeterministicLoss(policy, self.make_critics(1), self.preprocessor)
