base: [../../base/test_sr.yml, ../../base/x2.yml]
name: atd_cvpr_x2
network_g: {type: ATD, preset: atd_cvpr}
path:
  pretrain_network_g: experiments/pretrained_models/cvpr/001_ATD_SRx2_finetune.pth
