#include "quantize/samples/samples.h"

#include "quantize/samples/images.h"
#include "quantize/samples/sample_files.h"
#include "quantize/samples/sample_tensors.h"

#include <inttypes.h>
#include <math.h>

enum {
    SAMPLES_PER_HELD = 10,
    MAX_HELD = 64,
    MAX_VARIANTS = 16, /* each is compiled */
    IMAGE_RANK = 4,
    MAX_BATCH = 1024,
    MAX_SIDE = 1 << 14,
    CLEAR_ASPECT = 2, /* a side is clearly the longer at this many times the other */
};

static int64_t length_of(const ModelTensorInfo *input, int d) {
    return input->rank < 0 ? -1 : input->dims[d].length;
}

static const char *declared_shape(Arena *arena, const ModelTensorInfo *input) {
    Shape shape = {.rank = MAX(input->rank, 0)};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = length_of(input, d);
    return shape_text(arena, &shape);
}

static char *shape_binding(Arena *arena, const char *name, const Shape *shape) {
    char *text = arena_printf(arena, shape->rank ? "%s" : "%s=scalar", name);
    for (int d = 0; d < shape->rank; d++)
        text = arena_printf(arena, "%s%c%" PRId64, text, d ? 'x' : '=', shape->dims[d]);
    return text;
}

/* Those that are used lie evenly through the list. The others, or else a tenth, are held back. */
static void split(Arena *arena, const CalibrationSample all[], int count, int wanted,
                  CalibrationSet *samples) {
    int used = wanted > 0 && wanted < count ? wanted : count - CLAMP(count / SAMPLES_PER_HELD, 1, MAX_HELD);
    used = samples->is_only_compared ? 0 : used;
    int rest = count - used, held = MIN(rest, samples->is_only_compared && wanted > 0 ? wanted : MAX_HELD);
    samples->used.items = ARENA_NEW(arena, CalibrationSample, count);
    samples->held_back.items = ARENA_NEW(arena, CalibrationSample, held);
    for (int64_t i = 0, passed = 0; i < count; i++) {
        if (i * used % count < used)
            samples->used.items[samples->used.count++] = all[i];
        else if (passed++ * held % rest < held)
            samples->held_back.items[samples->held_back.count++] = all[i];
    }
    if (used == 0 && !samples->is_only_compared)
        samples->used = samples->held_back;
}

static tn_status check_sides(Arena *arena, const ImageRecipe *recipe, const ModelTensorInfo *input,
                             const int64_t sides[2], Error *err) {
    if ((!recipe->height || sides[0] < 0 || recipe->height == sides[0]) &&
        (!recipe->width || sides[1] < 0 || recipe->width == sides[1]))
        return TN_OK;
    bool is_swapped =
        (sides[0] < 0 || recipe->width == sides[0]) && (sides[1] < 0 || recipe->height == sides[1]);
    const char *key = recipe->height && sides[0] >= 0 && recipe->height != sides[0] ? "height" : "width";
    error_format(err, "%s\"%s\" is %d, and input \"%s\" is %s, with a %s of %" PRId64,
                 is_swapped ? "\"width\" and \"height\" are swapped: " : "", key,
                 *key == 'h' ? recipe->height : recipe->width, input->name, declared_shape(arena, input), key,
                 sides[*key == 'w']);
    return error_hint(err, is_swapped ? "exchange the two" : "correct it, or leave it out");
}

/* A side that nothing fixes follows the first image. */
static tn_status choose_sides(Arena *arena, const char *first, const int64_t sides[2], GPtrArray *notes,
                              ImageRecipe *recipe, Error *err) {
    int width, height;
    TRY(image_size(first, &width, &height, err));
    bool lies = width >= CLEAR_ASPECT * height, stands = height >= CLEAR_ASPECT * width;
    if (sides[0] < 0 && sides[1] < 0 && recipe->width && recipe->height &&
        ((lies && recipe->height >= CLEAR_ASPECT * recipe->width) ||
         (stands && recipe->width >= CLEAR_ASPECT * recipe->height))) {
        error_format(
            err, "\"width\" and \"height\" seem swapped: they are %d and %d, and %s is %d wide and %d high",
            recipe->width, recipe->height, first, width, height);
        return error_hint(err, "exchange the two, or confirm them with --shape");
    }

    double high = sides[0] < 0 ? recipe->height : (double)sides[0];
    double wide = sides[1] < 0 ? recipe->width : (double)sides[1];
    bool is_open = high == 0 || wide == 0;
    high = high > 0 ? high : wide > 0 ? wide * height / width : height;
    wide = wide > 0 ? wide : high * width / height;
    if (high > MAX_SIDE || wide > MAX_SIDE)
        return error_set(err, "images would be %.0f wide and %.0f high, and the limit is %d", wide, high,
                         MAX_SIDE);

    recipe->height = (int)MAX(lround(high), 1);
    recipe->width = (int)MAX(lround(wide), 1);
    if (is_open)
        g_ptr_array_add(
            notes, arena_printf(arena, "images are resized to a width of %d and a height of %d, after %s",
                                recipe->width, recipe->height, first));
    return TN_OK;
}

/* Says which order of colours was taken, wherever the config alone does not tell. */
static void settle_format(const ModelTensorInfo *input, ImageRecipe *recipe, GPtrArray *notes) {
    bool takes_alpha = length_of(input, 1) == MAX_IMAGE_CHANNELS || length_of(input, 3) == MAX_IMAGE_CHANNELS;
    bool takes_colour =
        length_of(input, 1) == COLOUR_CHANNELS || (!takes_alpha && length_of(input, 3) == COLOUR_CHANNELS);
    if (recipe->channels == MAX_IMAGE_CHANNELS && takes_colour) {
        recipe->format = recipe->format == FORMAT_RGBA ? FORMAT_RGB : FORMAT_BGR;
        recipe->channels = COLOUR_CHANNELS;
        g_ptr_array_add(notes, "the model takes three channels, so the alpha of \"format\" was left out");
    }
    if (!recipe->is_format_given)
        g_ptr_array_add(notes, "\"format\" is not given, so images were read as RGB; MNN would take BGR");
}

static tn_status describe_images(Arena *arena, const SampleFiles *files, const ModelInfo *model,
                                 GPtrArray *notes, CalibrationSet *samples, Shape *shape, Error *err) {
    const ModelTensorInfo *input = model->inputs;
    if (model->input_count != 1 || (input->rank >= 0 && input->rank != IMAGE_RANK)) {
        error_format(err, "images need a model with one input of rank 4, and this one has %d, the first %s",
                     model->input_count, declared_shape(arena, input));
        return error_hint(err, "calibrate on .npy files");
    }

    settle_format(input, &samples->image, notes);
    int channels = samples->image.channels;
    bool last = samples->is_channels_last =
        length_of(input, 1) != channels && length_of(input, 3) == channels;
    if (!last && length_of(input, 1) >= 0 && length_of(input, 1) != channels) {
        error_format(err, "\"format\" gives %d channels, and input \"%s\" is %s", channels, input->name,
                     declared_shape(arena, input));
        return error_hint(err,
                          "GRAY for one channel, RGB or BGR for three, RGBA or BGRA for four, or .npy files");
    }
    const int64_t sides[] = {length_of(input, last ? 1 : 2), length_of(input, last ? 2 : 3)};
    TRY(check_sides(arena, &samples->image, input, sides, err));
    TRY(choose_sides(arena, files->paths[0], sides, notes, &samples->image, err));
    int64_t batch = MAX(length_of(input, 0), 1), height = samples->image.height, width = samples->image.width;
    if (batch > MAX_BATCH)
        return error_set(err, "input \"%s\" takes more than %d images at once", input->name, MAX_BATCH);
    *shape = last ? (Shape){IMAGE_RANK, {batch, height, width, channels}}
                  : (Shape){IMAGE_RANK, {batch, channels, height, width}};
    return TN_OK;
}

static tn_status choose_images(Arena *arena, const QuantizeConfig *config, const SampleFiles *files,
                               const ModelInfo *model, GPtrArray *notes, CalibrationSet *samples,
                               Error *err) {
    Shape shape;
    TRY(describe_images(arena, files, model, notes, samples, &shape, err));

    int batch = (int)shape.dims[0], count = (files->count - 1) / batch + 1;
    samples->items_per_sample = batch;
    CalibrationSample *all = ARENA_NEW(arena, CalibrationSample, count);
    for (int s = 0; s < count; s++) {
        all[s].paths = ARENA_NEW(arena, const char *, batch);
        for (int i = 0; i < batch; i++)
            all[s].paths[i] = files->paths[(s * batch + i) % files->count];
    }

    split(arena, all, count, config->used_count ? (config->used_count - 1) / batch + 1 : 0, samples);
    for (const SampleList *list = &samples->used; list;
         list = list == &samples->used ? &samples->held_back : NULL)
        for (int i = 0; i < list->count * batch; i++)
            TRY(image_check(list->items[i / batch].paths[i % batch], err));

    samples->bindings.shapes = ARENA_NEW(arena, char *, 2);
    samples->bindings.shapes[0] = shape_binding(arena, model->inputs->name, &shape);
    return TN_OK;
}

static tn_status read_shape(Arena *arena, const char *path, const ModelTensorInfo *input, Shape *result,
                            Error *err) {
    Shape shape;
    TRY(sample_tensor_shape(path, input, &shape, err));
    bool fits = input->rank < 0 || input->rank == shape.rank;
    for (int d = 0; fits && d < input->rank; d++)
        fits = length_of(input, d) < 0 || length_of(input, d) == shape.dims[d];
    if (!fits) {
        error_format(err, "%s has the shape %s, and input \"%s\" has %s", path, shape_text(arena, &shape),
                     input->name, declared_shape(arena, input));
        return error_hint(err, "save one complete input in each file, with its batch dimension");
    }
    *result = shape;
    return TN_OK;
}

/* Numbers the distinct sets of shapes, which `known` holds as the texts of variants. */
static tn_status find_variant(Arena *arena, const ModelInfo *model, CalibrationSample *sample,
                              GPtrArray *known, Bindings *bindings, Error *err) {
    char **texts = bindings->shapes = ARENA_NEW(arena, char *, model->input_count + 1);
    sample->shapes = ARENA_NEW(arena, Shape, model->input_count);
    for (int i = 0; i < model->input_count; i++) {
        TRY(read_shape(arena, sample->paths[i], &model->inputs[i], &sample->shapes[i], err));
        texts[i] = shape_binding(arena, model->inputs[i].name, &sample->shapes[i]);
    }

    g_autofree char *joined = g_strjoinv(",", texts);
    guint variant = known->len;
    if (!g_ptr_array_find_with_equal_func(known, joined, g_str_equal, &variant))
        g_ptr_array_add(known, arena_printf(arena, "%s", joined));
    sample->variant = (int)variant;
    return TN_OK;
}

static tn_status read_all_shapes(Arena *arena, const ModelInfo *model, CalibrationSet *samples, Error *err) {
    g_autoptr(GPtrArray) known = g_ptr_array_new();
    for (const SampleList *list = &samples->used; list;
         list = list == &samples->used ? &samples->held_back : NULL)
        for (int s = 0; s < list->count; s++)
            TRY(find_variant(arena, model, &list->items[s], known, &samples->bindings, err));
    if (known->len == 1)
        return TN_OK;

    g_ptr_array_add(known, NULL);
    samples->bindings =
        (Bindings){.variants = arena_copy(arena, (const void *)known->pdata, known->len * sizeof(char *))};
    return TN_OK;
}

/* With several inputs, a sample is a folder that has a NAME.npy for each. MNN's folders of text files are
 * like that for one input too, and may hold the outputs as well. */
static tn_status choose_tensors(Arena *arena, const QuantizeConfig *config, SampleFiles *files,
                                const ModelInfo *model, CalibrationSet *samples, Error *err) {
    bool is_text = sample_file_is_text(files->paths[0]);
    const char *suffix = is_text ? "txt" : "npy";
    g_autofree char *folder = g_path_get_dirname(files->paths[0]);
    const char *named = arena_printf(arena, "%s/%s.txt", folder, model->inputs->name);
    bool is_grouped = model->input_count > 1 || (is_text && g_file_test(named, G_FILE_TEST_EXISTS));
    if (is_grouped)
        sample_files_group(arena, files);

    CalibrationSample *all = ARENA_NEW(arena, CalibrationSample, files->count);
    for (int s = 0; s < files->count; s++) {
        all[s].paths = ARENA_NEW(arena, const char *, model->input_count);
        for (int i = 0; i < model->input_count; i++)
            all[s].paths[i] =
                is_grouped ? arena_printf(arena, "%s/%s.%s", files->paths[s], model->inputs[i].name, suffix)
                           : files->paths[s];
    }
    for (int i = 0; is_grouped && i < model->input_count; i++) {
        if (g_file_test(all->paths[i], G_FILE_TEST_EXISTS))
            continue;
        error_format(err, "the model has %d inputs, and %s is missing", model->input_count, all->paths[i]);
        return error_hint(err, "a folder for each sample, with a NAME.%s for each input", suffix);
    }

    split(arena, all, files->count, config->used_count, samples);
    return read_all_shapes(arena, model, samples, err);
}

tn_status samples_choose(Arena *arena, const QuantizeConfig *config, const ModelInfo *model, GPtrArray *notes,
                         CalibrationSet *samples, Error *err) {
    SampleFiles files;
    if (model->input_count == 0)
        return error_set(err, "the model has no inputs to calibrate");
    TRY(sample_files_list(arena, config, &files, err));

    *samples = (CalibrationSet){.is_only_compared = config->blocks.bits != 0,
                                .kind = files.kind,
                                .image = config->image,
                                .input_count = model->input_count,
                                .items_per_sample = 1};
    if (files.kind == SAMPLES_IMAGES)
        TRY(choose_images(arena, config, &files, model, notes, samples, err));
    else
        TRY(choose_tensors(arena, config, &files, model, samples, err));

    if (files.kind == SAMPLES_TENSORS && config->image_key)
        g_ptr_array_add(notes, arena_printf(arena,
                                            "\"%s\" and the other keys for images do not apply: "
                                            "tensors are taken as they are",
                                            config->image_key));
    if (files.other_count)
        g_ptr_array_add(
            notes, arena_printf(arena, "%d files in %s are no samples", files.other_count, config->path));
    if (config->used_count >= files.count && !samples->is_only_compared)
        g_ptr_array_add(notes,
                        arena_printf(arena,
                                     "%d samples were asked for, and %s has %d, some of which are held back",
                                     config->used_count, config->path, files.count));
    if (samples->used.items == samples->held_back.items)
        g_ptr_array_add(notes, "with one sample, none is held back: the agreement is on that one");
    return TN_OK;
}

tn_status samples_bind(const char *path, const Bindings *given, CalibrationSet *samples, Error *err) {
    g_autoptr(Model) model = NULL;
    char **variants = samples->bindings.variants;
    Bindings open = {.shapes = given->shapes, .dims = given->dims};
    if (variants && model_load_plain(path, &open, &model, err) == TN_OK) {
        samples->bindings = open;
        return TN_OK;
    }
    if (variants && g_strv_length(variants) > MAX_VARIANTS) {
        error_prefix(err, "the samples have more than %d different shapes, and the sizes cannot stay open",
                     MAX_VARIANTS);
        return error_hint(err, "pad the samples to a few sizes");
    }

    *err = (Error){0};
    return model_load_plain(path, &samples->bindings, &model, err);
}

tn_status samples_read(const CalibrationSet *samples, const CalibrationSample *sample,
                       const NamedTensors *inputs, Error *err) {
    for (int i = 0; samples->kind == SAMPLES_TENSORS && i < samples->input_count; i++)
        TRY(sample_tensor_read(sample->paths[i], &inputs->tensors[i], err));
    for (int64_t i = 0; samples->kind == SAMPLES_IMAGES && i < inputs->tensors->shape.dims[0]; i++)
        TRY(image_read(sample->paths[i], &samples->image, samples->is_channels_last, inputs->tensors, i,
                       err));
    return TN_OK;
}
