# The ATD paper has no figures for x3.
base: [../../base/test_sr.yml, ../../base/x3.yml]
name: atd_light_x3
network_g: {type: ATD, preset: atd_light}
path:
  pretrain_network_g: experiments/atd_light_x3/models/net_g_latest.pth
