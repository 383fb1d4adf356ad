/* Trains a small network data-parallel: each rank sees its own samples, the ranks average their
 * gradients, and so all of them keep the same weights, bit for bit.
 *
 *   cc train.c -I PREFIX/include -L PREFIX/lib -Wl,-rpath,PREFIX/lib -lweft -lm -o train
 *   weftctl run -n 4 -- ./train
 *
 * The network has one hidden layer and learns whether a point lies inside a circle.
 */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weft.h"

enum { kHidden = 16, kBatch = 64, kSteps = 400, kTestSamples = 2000 };
static const float kLearningRate = 1.0F;

/* Only floats, so that one collective carries all of it. */
typedef struct {
  float hidden[kHidden][3]; /* Weights of x and y, and a bias. */
  float output[kHidden];
  float bias;
} Model;

enum { kParameters = sizeof(Model) / sizeof(float) };

typedef struct {
  float x, y, label;
} Sample;

static void Check(weft_status status) {
  if (status == WEFT_OK) return;
  fprintf(stderr, "train: %s\n", weft_last_error());
  exit(EXIT_FAILURE);
}

/* Uniform in [-1, 1). */
static float Random(uint64_t* state) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (float)(*state >> 40) / (float)(1 << 23) - 1;
}

static Sample Draw(uint64_t* state) {
  Sample sample;
  sample.x = Random(state);
  sample.y = Random(state);
  sample.label = sample.x * sample.x + sample.y * sample.y < 0.6F ? 1 : 0;
  return sample;
}

/* Returns the probability that the sample lies inside. */
static float Forward(const Model* model, Sample sample, float activations[kHidden]) {
  float sum = model->bias;
  for (int i = 0; i < kHidden; ++i) {
    const float* weights = model->hidden[i];
    activations[i] = tanhf(weights[0] * sample.x + weights[1] * sample.y + weights[2]);
    sum += model->output[i] * activations[i];
  }
  return 1 / (1 + expf(-sum));
}

/* The gradient of the mean cross-entropy over a new batch. */
static void Backward(const Model* model, uint64_t* state, Model* gradient) {
  memset(gradient, 0, sizeof(Model));
  for (int n = 0; n < kBatch; ++n) {
    float activations[kHidden];
    const Sample sample = Draw(state);
    const float error = (Forward(model, sample, activations) - sample.label) / kBatch;
    gradient->bias += error;
    for (int i = 0; i < kHidden; ++i) {
      const float slope = error * model->output[i] * (1 - activations[i] * activations[i]);
      gradient->output[i] += error * activations[i];
      gradient->hidden[i][0] += slope * sample.x;
      gradient->hidden[i][1] += slope * sample.y;
      gradient->hidden[i][2] += slope;
    }
  }
}

static double Accuracy(const Model* model, uint64_t* state) {
  int right = 0;
  for (int n = 0; n < kTestSamples; ++n) {
    float activations[kHidden];
    const Sample sample = Draw(state);
    right += fabsf(Forward(model, sample, activations) - sample.label) < 0.5F;
  }
  return (double)right / kTestSamples;
}

static uint64_t Fingerprint(const Model* model) {
  uint64_t hash = 0;
  for (size_t i = 0; i < sizeof(Model); ++i) hash = hash * 1000003 + ((const uint8_t*)model)[i];
  return hash;
}

int main(void) {
  weft_comm* comm = NULL;
  Check(weft_comm_create(NULL, &comm));
  uint64_t state = (uint64_t)weft_comm_rank(comm) + 1;

  /* Every rank starts from rank 0's weights. */
  Model model;
  float* weights = (float*)&model;
  for (int i = 0; i < kParameters; ++i) weights[i] = Random(&state);
  Check(weft_broadcast(comm, weights, weights, kParameters, WEFT_FLOAT32, 0));

  /* Any memory works. Ranks on one host reduce memory from weft_alloc without copying it. */
  void* gradient = NULL;
  Check(weft_alloc(comm, sizeof(Model), WEFT_HOST, &gradient));

  for (int step = 0; step < kSteps; ++step) {
    Backward(&model, &state, gradient);
    Check(weft_allreduce(comm, gradient, gradient, kParameters, WEFT_FLOAT32, WEFT_AVG));
    for (int i = 0; i < kParameters; ++i) weights[i] -= kLearningRate * ((float*)gradient)[i];
    Check(weft_step(comm));
  }

  printf("rank %d: accuracy %.3f, weights %016llx\n", weft_comm_rank(comm),
         Accuracy(&model, &state), (unsigned long long)Fingerprint(&model));
  Check(weft_free(comm, gradient));
  Check(weft_comm_destroy(comm));
  return EXIT_SUCCESS;
}
