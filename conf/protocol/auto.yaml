# @package _global_
# The network and its penalties follow from the data.
