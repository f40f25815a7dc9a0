# Table 4 of the AKDT paper: an inner width of an eighth.
base: ../akdt/sidd.yml
name: akdt_ratio_0.125
network_g: {inner_ratio: 0.125}
