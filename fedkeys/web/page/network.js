// The built-in LSTM: a step forward, and the gradient of a text's loss. docs/protocol.md gives its tensors.

export const BOUNDARY = 256;

/** @typedef {{name: string, shape: number[]}} Tensor */
/** @typedef {{tensors: Tensor[], weights: Float32Array}} Model */
/** @typedef {{input: Float32Array, gates: Float32Array, cell: Float32Array, output: Float32Array}} LayerState */
/**
 * The network after some symbols. `next` holds the next one's probabilities.
 * @typedef {{layers: LayerState[], next: Float32Array, carried?: Float32Array[]}} Position
 */

export class Network {
  /** Lays the tensors over a flat vector, which may also be one for gradients. @param {Model} model */
  constructor({ tensors, weights }) {
    /** @type {Record<string, Float32Array>} */
    const named = {};
    let start = 0;
    for (const { name, shape } of tensors) {
      const size = shape.reduce((a, b) => a * b);
      named[name] = weights.subarray(start, start + size);
      start += size;
    }
    this.embedding = named["embedding.weight"];
    this.outputWeight = named["output.weight"];
    this.outputBias = named["output.bias"];
    this.layers = Array.from({ length: (tensors.length - 3) / 4 }, (_, layer) => ({
      inputWeight: named[`lstm.weight_ih_l${layer}`],
      stateWeight: named[`lstm.weight_hh_l${layer}`],
      inputBias: named[`lstm.bias_ih_l${layer}`],
      stateBias: named[`lstm.bias_hh_l${layer}`],
    }));
    this.hidden = this.outputWeight.length / this.outputBias.length;
    const zeros = new Float32Array(this.hidden);
    const silent = { input: zeros, gates: zeros, cell: zeros, output: zeros };
    /** @type {Position} */
    this.zero = { layers: this.layers.map(() => silent), next: zeros };
  }

  /** @param {Position} from @param {number} symbol @returns {Position} */
  step(from, symbol) {
    // Most of the work doesn't depend on the symbol, so a search shares it among a position's branches.
    from.carried ??= this.layers.map((layer, index) =>
      affine(layer.stateWeight, from.layers[index].output, layer.stateBias),
    );
    const carried = from.carried;
    let flow = this.embedded(symbol);
    const layers = this.layers.map((layer, index) => {
      const sums = affine(layer.inputWeight, flow, layer.inputBias);
      add(sums, carried[index]);
      const state = forward(flow, sums, from.layers[index].cell);
      flow = state.output;
      return state;
    });
    return { layers, next: softmax(affine(this.outputWeight, flow, this.outputBias)) };
  }

  /**
   * Adds the gradient of an example's summed loss to `gradient`, and returns that loss in nats.
   * @param {number[]} symbols @param {Network} gradient
   */
  addGradient(symbols, gradient) {
    const positions = [this.zero];
    for (const symbol of symbols.slice(0, -1)) positions.push(this.step(positions[positions.length - 1], symbol));
    this.zero.carried = undefined; // the weights are about to change
    const units = this.hidden;
    const later = this.layers.map(() => ({ output: new Float32Array(units), cell: new Float32Array(units) }));
    let nats = 0;
    for (let time = symbols.length - 1; time > 0; time--) {
      const { layers, next } = positions[time];
      nats -= Math.log(Math.max(next[symbols[time]], 1e-30));
      next[symbols[time]] -= 1;
      add(gradient.outputBias, next);
      let error = backward(this.outputWeight, layers[layers.length - 1].output, next, gradient.outputWeight);
      for (let index = layers.length - 1; index >= 0; index--) {
        const [layer, into, before] = [this.layers[index], gradient.layers[index], positions[time - 1].layers[index]];
        add(error, later[index].output);
        const gateErrors = throughCell(layers[index], before.cell, error, later[index].cell);
        add(into.inputBias, gateErrors);
        add(into.stateBias, gateErrors);
        later[index].output = backward(layer.stateWeight, before.output, gateErrors, into.stateWeight);
        error = backward(layer.inputWeight, layers[index].input, gateErrors, into.inputWeight);
      }
      add(gradient.embedded(symbols[time - 1]), error);
    }
    return nats;
  }

  /** @param {number} symbol */
  embedded(symbol) {
    const size = this.embedding.length / this.outputBias.length;
    return this.embedding.subarray(symbol * size, (symbol + 1) * size);
  }
}

/** @param {number} sum */
const sigmoid = (sum) => 1 / (1 + Math.exp(-sum));
/** Quicker than Math.tanh. @param {number} sum */
const tanh = (sum) => 2 * sigmoid(2 * sum) - 1;

/**
 * Turns the gates' sums into the gates, in place, and gives the layer's new state.
 * @param {Float32Array} input @param {Float32Array} gates @param {Float32Array} oldCell @returns {LayerState}
 */
function forward(input, gates, oldCell) {
  const units = oldCell.length;
  for (let gate = 0; gate < 4 * units; gate++) {
    gates[gate] = gate >= 2 * units && gate < 3 * units ? tanh(gates[gate]) : sigmoid(gates[gate]);
  }
  const [cell, output] = [new Float32Array(units), new Float32Array(units)];
  for (let j = 0; j < units; j++) {
    cell[j] = gates[units + j] * oldCell[j] + gates[j] * gates[2 * units + j];
    output[j] = gates[3 * units + j] * tanh(cell[j]);
  }
  return { input, gates, cell, output };
}

/**
 * Gives the errors of the gates' sums, and moves `cellError` one step back in time.
 * @param {LayerState} state @param {Float32Array} oldCell @param {Float32Array} error @param {Float32Array} cellError
 */
function throughCell({ gates, cell }, oldCell, error, cellError) {
  const units = cell.length;
  const errors = new Float32Array(4 * units);
  for (let j = 0; j < units; j++) {
    const [input, forget, fresh, output] = [gates[j], gates[units + j], gates[2 * units + j], gates[3 * units + j]];
    const squashed = tanh(cell[j]);
    const total = cellError[j] + error[j] * output * (1 - squashed * squashed);
    errors[j] = total * fresh * input * (1 - input);
    errors[units + j] = total * oldCell[j] * forget * (1 - forget);
    errors[2 * units + j] = total * input * (1 - fresh * fresh);
    errors[3 * units + j] = error[j] * squashed * output * (1 - output);
    cellError[j] = total * forget;
  }
  return errors;
}

/**
 * Gives matrix × vector + bias. Four rows at once keep the processor busy, and the last four may overlap.
 * @param {Float32Array} matrix @param {Float32Array} vector @param {Float32Array} bias
 */
function affine(matrix, vector, bias) {
  const width = vector.length;
  const result = new Float32Array(bias.length);
  for (let block = 0; block < bias.length; block += 4) {
    const row = Math.min(block, bias.length - 4);
    let a = bias[row];
    let b = bias[row + 1];
    let c = bias[row + 2];
    let d = bias[row + 3];
    for (let column = 0, at = row * width; column < width; column++, at++) {
      const value = vector[column];
      a += matrix[at] * value;
      b += matrix[at + width] * value;
      c += matrix[at + 2 * width] * value;
      d += matrix[at + 3 * width] * value;
    }
    result[row] = a;
    result[row + 1] = b;
    result[row + 2] = c;
    result[row + 3] = d;
  }
  return result;
}

/**
 * Takes the error of matrix × vector: adds to the matrix's gradient, and gives the vector's error.
 * @param {Float32Array} matrix @param {Float32Array} vector @param {Float32Array} error @param {Float32Array} gradient
 */
function backward(matrix, vector, error, gradient) {
  const result = new Float32Array(vector.length);
  for (let row = 0, at = 0; row < error.length; row++) {
    const value = error[row];
    for (let column = 0; column < vector.length; column++, at++) {
      result[column] += matrix[at] * value;
      gradient[at] += vector[column] * value;
    }
  }
  return result;
}

/** @param {Float32Array} total @param {Float32Array} values */
function add(total, values) {
  for (let index = 0; index < total.length; index++) total[index] += values[index];
}

/** Turns logits into probabilities, in place. @param {Float32Array} values */
function softmax(values) {
  let [largest, total] = [-Infinity, 0];
  for (const value of values) largest = Math.max(largest, value);
  for (let index = 0; index < values.length; index++) {
    values[index] = Math.exp(values[index] - largest);
    total += values[index];
  }
  for (let index = 0; index < values.length; index++) values[index] /= total;
  return values;
}
