base: [../../base/test_sr.yml, ../../base/x4.yml]
name: atd_cvpr_x4
network_g: {type: ATD, preset: atd_cvpr}
path:
  pretrain_network_g: experiments/pretrained_models/cvpr/003_ATD_SRx4_finetune.pth
