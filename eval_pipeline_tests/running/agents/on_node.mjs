import { readFileSync } from "node:fs";
import OpenAI from "openai";

const parameters = { type: "object", properties: { order: { type: "string" } } };
const lookUp = ({ order }) => (order === "A3" ? { error: "no such order" } : `${order} has shipped`);
const tool = { name: "look_up", function: lookUp, parse: JSON.parse, parameters };
const runner = new OpenAI().chat.completions.runTools({
  model: "gpt-4o-mini",
  stream: true,
  messages: [{ role: "user", content: JSON.parse(readFileSync(0, "utf8")).text }],
  tools: [{ type: "function", function: tool }],
});
console.log(await runner.finalContent());
