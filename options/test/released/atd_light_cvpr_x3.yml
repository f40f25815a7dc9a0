base: [../../base/test_sr.yml, ../../base/x3.yml]
name: atd_light_cvpr_x3
network_g: {type: ATD, preset: atd_light_cvpr}
path:
  pretrain_network_g: experiments/pretrained_models/cvpr/102_ATD_light_SRx3_finetune.pth
