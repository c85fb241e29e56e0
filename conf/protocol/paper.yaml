# @package _global_
# The paper's network for its three tables, from conf/tables/paper.
