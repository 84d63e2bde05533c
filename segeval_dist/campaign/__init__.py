"""What to score, as users write it down."""

from segeval_dist.campaign.model import Campaign
from segeval_dist.campaign.places import Places
from segeval_dist.campaign.rules import Rules
from segeval_dist.campaign.sections import ExpertSpec, GridSpec, ImageSpec, LayerSpec

__all__ = ["Campaign", "ExpertSpec", "GridSpec", "ImageSpec", "LayerSpec", "Places", "Rules"]
