# ATD x4, fine-tuned from x2.
base: [x2_stage1.yml, ../../base/x4.yml]
name: atd_x4_stage1
datasets:
  train:
    dataroot_gt: [datasets/DIV2K_x4/gt.lmdb, datasets/Flickr2K_x4/gt.lmdb]
    dataroot_lq: [datasets/DIV2K_x4/lq.lmdb, datasets/Flickr2K_x4/lq.lmdb]
    gt_size: 256
path:
  pretrain_network_g: experiments/atd_x2_stage1/models/net_g_latest.pth
  strict_load_g: false  # The head differs.
train:
  total_iter: 300000
  scheduler: {periods: [300000]}
