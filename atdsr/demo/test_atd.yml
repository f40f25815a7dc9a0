name: demo_atd
model_type: RestorationModel
scale: 2
datasets:
  test: {name: photos, type: BicubicDataset, dataroot_gt: datasets/demo/test}
network_g: {type: ATD, preset: atd_tiny, upscale: 2}
path:
  pretrain_network_g: experiments/demo_atd/models/net_g_latest.pth
val:
  save_img: true
  metrics:
    psnr: {type: psnr, crop_border: 2, test_y_channel: true}
