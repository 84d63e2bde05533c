"""What to score, as users write it down."""

from segeval_dist.campaign.model import Campaign, ExpertSpec, ImageSpec, LayerSpec
from segeval_dist.campaign.rules import Rules

__all__ = ["Campaign", "ExpertSpec", "ImageSpec", "LayerSpec", "Rules"]
