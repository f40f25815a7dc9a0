base: [x3_stage1.yml, ../../base/atd_stage2.yml]
name: atd_x3_stage2
datasets:
  train:
    gt_size: 288
path:
  pretrain_network_g: experiments/atd_x3_stage1/models/net_g_latest.pth
