# Table 4 of the AKDT paper: an inner width of a half.
base: ../akdt/sidd.yml
name: akdt_ratio_0.5
network_g: {inner_ratio: 0.5}
