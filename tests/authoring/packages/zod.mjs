import { z } from "zod"

const Order = z.object({
  id: z.uuid(),
  email: z.email(),
  site: z.url().optional(),
  placed: z.coerce.date().transform((date) => date.toISOString()),
  lines: z.array(z.object({ sku: z.string().regex(/^[A-Z]{3}-\d+$/), count: z.int().min(1).default(1) })).min(1),
  pay: z.discriminatedUnion("by", [z.object({ by: z.literal("card"), last4: z.string().length(4) }), z.object({ by: z.literal("cash") })]),
})
const good = { id: "6f1c1b0e-8a57-4c0e-9d55-0c6a4f2b7e11", email: "a@example.com", site: "https://example.com/a", placed: "2024-02-29", lines: [{ sku: "ABC-1" }], pay: { by: "cash" } }
const { error } = Order.safeParse({ id: "7", email: "a@", site: "nowhere", placed: "x", lines: [{ sku: "a", count: 0.5 }], pay: { by: "iou" } })

export default {
  parsed: Order.parse(good),
  issues: JSON.parse(error.message),
  pretty: z.prettifyError(error),
  type: [error.name, error.constructor.name, error instanceof z.ZodError],
  schema: JSON.stringify(z.toJSONSchema(Order.shape.lines)),
  later: (await z.string().refine(async (text) => text === "a").safeParseAsync("b")).success,
}
