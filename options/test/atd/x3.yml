# The ATD paper has no figures for x3.
base: [../../base/test_sr.yml, ../../base/x3.yml]
name: atd_x3
network_g: {type: ATD, preset: atd}
path:
  pretrain_network_g: experiments/atd_x3_stage2/models/net_g_latest.pth
