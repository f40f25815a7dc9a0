base: [../../base/test_sr.yml, ../../base/x2.yml]
name: atd_light_tpami_x2
network_g: {type: ATD, preset: atd_light_tpami}
path:
  pretrain_network_g: experiments/pretrained_models/tpami/101_ATD_light_SRx2_scratch.pth
