"""`segeval merge`: a segmentation chosen by merging superpixels (Stewart et al. 2021)."""
