# Table 3 of the AKDT paper: the local path alone.
base: ../akdt/sidd.yml
name: akdt_local_only
network_g: {global_dilations: []}
