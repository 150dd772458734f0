/* The two functions that the host looks for in a plugin, and the factory that they give it. */
#include "provider/options.h"
#include "provider/provider.h"

#define EXPORTED __attribute__((visibility("default")))

static const char *get_name(const OrtEpFactory *self) {
    (void)self;
    return PROVIDER_NAME;
}

static const char *get_vendor(const OrtEpFactory *self) {
    (void)self;
    return "tuned";
}

static uint32_t get_vendor_id(const OrtEpFactory *self) {
    (void)self;
    return 0;
}

static const char *get_version(const OrtEpFactory *self) {
    (void)self;
    return TUNED_VERSION;
}

static OrtStatus *get_supported_devices(OrtEpFactory *self, const OrtHardwareDevice *const *devices,
                                        size_t count, OrtEpDevice **supported, size_t room,
                                        size_t *supported_count) {
    *supported_count = 0;
    for (size_t d = 0; d < count && room > 0; d++) {
        if (ort->HardwareDevice_Type(devices[d]) != OrtHardwareDeviceType_CPU)
            continue;
        *supported_count = 1;
        return ort->GetEpApi()->CreateEpDevice(self, devices[d], NULL, NULL, supported);
    }
    return NULL;
}

static OrtStatus *create_provider(OrtEpFactory *self, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t count,
                                  const OrtSessionOptions *session, const OrtLogger *logger,
                                  OrtEp **provider) {
    (void)self, (void)devices, (void)metadata, (void)count;
    Error err = {0};
    return host_status(provider_new(session, logger, provider, &err), &err);
}

static void release_provider(OrtEpFactory *self, OrtEp *provider) {
    (void)self;
    provider_free(provider);
}

/* Tensors are in the host's own memory, so nothing is transferred. */
static OrtStatus *create_data_transfer(OrtEpFactory *self, OrtDataTransferImpl **transfer) {
    (void)self;
    *transfer = NULL;
    return NULL;
}

static bool is_stream_aware(const OrtEpFactory *self) {
    (void)self;
    return false;
}

EXPORTED OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                                      OrtEpFactory **factories, size_t room, size_t *count);
EXPORTED OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t room, size_t *count) {
    (void)name, (void)logger;
    static const OrtEpFactory FACTORY = {.ort_version_supported = ORT_API_VERSION,
                                         .GetName = get_name,
                                         .GetVendor = get_vendor,
                                         .GetVendorId = get_vendor_id,
                                         .GetVersion = get_version,
                                         .GetSupportedDevices = get_supported_devices,
                                         .CreateEp = create_provider,
                                         .ReleaseEp = release_provider,
                                         .CreateDataTransfer = create_data_transfer,
                                         .IsStreamAware = is_stream_aware};
    if (!(ort = base->GetApi(ORT_API_VERSION)))
        return base->GetApi(1)->CreateStatus(
            ORT_EP_FAIL, PROVIDER_NAME " needs ONNX Runtime 1." G_STRINGIFY(ORT_API_VERSION) " or later");
    if ((*count = MIN(room, 1)))
        factories[0] = g_memdup2(&FACTORY, sizeof FACTORY);
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
    g_free(factory);
    return NULL;
}
