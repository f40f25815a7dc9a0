model_type: RestorationModel
val:
  save_img: true
  metrics:
    psnr: {type: psnr, crop_border: 0}
    ssim: {type: ssim, crop_border: 0}
