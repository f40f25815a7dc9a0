base: [../../base/test_sr.yml, ../../base/x2.yml]
name: atd_light_cvpr_x2
network_g: {type: ATD, preset: atd_light_cvpr}
path:
  pretrain_network_g: experiments/pretrained_models/cvpr/101_ATD_light_SRx2_scratch.pth
