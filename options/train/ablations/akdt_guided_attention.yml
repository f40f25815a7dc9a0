# Table 5 of the AKDT paper: noise-guided attention and a plain FFN.
base: ../akdt/sidd.yml
name: akdt_guided_attention
network_g: {ffn: plain, gate: false}
