base: [jpeg_grey_40_stage1.yml, ../../base/atd_u_stage2.yml]
name: atd_u_jpeg_grey_40_stage2
path:
  pretrain_network_g: experiments/atd_u_jpeg_grey_40_stage1/models/net_g_latest.pth
