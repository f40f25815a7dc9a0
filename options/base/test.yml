model_type: RestorationModel
val:
  save_img: true
  memory_gb: 24  # a ceiling that keeps benchmark images whole, since tiles can change their scores
  metrics:
    psnr: {type: psnr, crop_border: 0}
    ssim: {type: ssim, crop_border: 0}
