# Table 5 of the AKDT paper: plain attention and a noise-guided FFN.
base: ../akdt/sidd.yml
name: akdt_guided_ffn
network_g: {attention: plain, gate: false}
