"""The scores of a campaign, and the forms that they are shown and stored in."""

from segeval_dist.result.result import Result

__all__ = ["Result"]
