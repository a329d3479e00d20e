"""Proximal policy optimisation on CartPole, with nothing but PyTorch."""

import copy
import math
from collections import deque

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

CARTS, ROLLOUT_STEPS, EPOCHS, MINIBATCHES = 32, 64, 8, 4
DISCOUNT, GAE_LAMBDA, CLIP, LEARNING_RATE = 0.98, 0.9, 0.2, 1e-3
MAX_EPISODE_STEPS = 500


def move(state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """Advances each cart by 20 ms, and says which have dropped the pole or left the track."""
    gravity, total_mass, pole_mass, half_pole = 9.8, 1.1, 0.1, 0.5
    _, speed, angle, angular_speed = state.unbind(1)
    sin, cos = angle.sin(), angle.cos()
    push = (20.0 * action - 10.0 + pole_mass * half_pole * angular_speed**2 * sin) / total_mass
    angle_accel = (gravity * sin - cos * push) / (half_pole * (4 / 3 - pole_mass * cos**2 / total_mass))
    acceleration = push - pole_mass * half_pole * angle_accel * cos / total_mass
    state = state + 0.02 * torch.stack([speed, acceleration, angular_speed, angle_accel], 1)
    return state, (state[:, 0].abs() > 2.4) | (state[:, 2].abs() > math.radians(12))


def network(outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs))


class Learner:
    """Runs many carts side by side. One thread may call improve while others call act."""

    def __init__(self, seed: int) -> None:
        # By default PyTorch starts a thread for each of the node's cores, whatever the container's CPU limit is.
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.actor, self.critic = network(2).to(self.device), network(1).to(self.device)
        self.optimizer = torch.optim.Adam([*self.actor.parameters(), *self.critic.parameters()], LEARNING_RATE)
        self.state = self.start_states()
        self.episode_steps = torch.zeros(CARTS, device=self.device)
        self.returns: deque[float] = deque(maxlen=100)
        self.mean_return, self.episodes, self.steps = 0.0, 0, 0
        self.served_actor = copy.deepcopy(self.actor).cpu()

    def start_states(self) -> Tensor:
        return torch.empty(CARTS, 4, device=self.device).uniform_(-0.05, 0.05)

    @torch.no_grad()
    def act(self, observation: list[float]) -> int:
        return int(self.served_actor(torch.tensor(observation, dtype=torch.float32)).argmax())

    @torch.no_grad()
    def rollout(self) -> list[Tensor]:
        """Steps the carts, and returns states, actions, their log probabilities, advantages and value targets."""
        steps = []
        for _ in range(ROLLOUT_STEPS):
            policy = Categorical(logits=self.actor(self.state))
            action = policy.sample()
            next_state, fell = move(self.state, action)
            value = self.critic(self.state)[:, 0]
            # Only a fall makes the next state worthless. Reaching the step limit is not a failure.
            td_error = 1 + DISCOUNT * self.critic(next_state)[:, 0] * ~fell - value
            self.episode_steps += 1
            over = fell | (self.episode_steps >= MAX_EPISODE_STEPS)
            steps.append((self.state, action, policy.log_prob(action), value, td_error, over))
            self.returns.extend(self.episode_steps[over].tolist())
            self.episodes += int(over.sum())
            self.episode_steps[over] = 0
            self.state = torch.where(over[:, None], self.start_states(), next_state)
        states, actions, log_probs, values, advantages, ends = map(torch.stack, zip(*steps, strict=True))
        for step in reversed(range(ROLLOUT_STEPS - 1)):
            advantages[step] += DISCOUNT * GAE_LAMBDA * advantages[step + 1] * ~ends[step]
        return [part.flatten(0, 1) for part in (states, actions, log_probs, advantages, advantages + values)]

    def improve(self) -> None:
        states, actions, log_probs, advantages, targets = self.rollout()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(states), device=self.device).chunk(MINIBATCHES):
                policy = Categorical(logits=self.actor(states[batch]))
                ratio = (policy.log_prob(actions[batch]) - log_probs[batch]).exp()
                gain = torch.min(ratio * advantages[batch], ratio.clamp(1 - CLIP, 1 + CLIP) * advantages[batch])
                value_error = (self.critic(states[batch])[:, 0] - targets[batch]).square()
                self.optimizer.zero_grad()
                (0.5 * value_error.mean() - gain.mean()).backward()
                self.optimizer.step()
        self.served_actor = copy.deepcopy(self.actor).cpu()
        self.steps += len(states)
        self.mean_return = sum(self.returns) / max(len(self.returns), 1)
